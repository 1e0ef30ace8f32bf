// What a pool can ask of an engine, by name. A release's file uses these names to say which flag
// gives each feature, and which features turn one of its defaults off.
#pragma once

#include <span>
#include <string_view>

#include "sim/scenario/engine_release.hpp"
#include "sim/scenario/scenario.hpp"

namespace moesim::detail {

// A pool, with its defaults filled in, as its engine sees it.
struct PoolSetup {
  PoolSetup(const Scenario& of, const Pool& its)
      : scenario(of),
        deployment(of.deployment),
        model(of.model),
        pool(its),
        node(of.node_of(its)),
        release(engine_release(of.deployment)) {}

  const Scenario& scenario;
  const Deployment& deployment;
  const Model& model;
  const Pool& pool;
  const Node& node;
  const EngineRelease& release;

  int hosts() const { return ceil_div(pool.replica_gpus(), node.host_gpus()); }
  int expert_slots() const { return model.experts.count + scenario.placement.redundant_in(pool); }
  // That each request adds to a decode step.
  int decode_tokens() const { return 1 + deployment.draft_tokens(); }
  // Whether decodes may exceed max_batch_tokens.
  bool budget_is_prompt_chunk() const {
    return release.budget_is_prompt_chunk && deployment.batching == Batching::kPrefillFirst;
  }
  // That can run on a rank.
  int most_requests() const;

  bool wants(std::string_view feature) const;
  bool wants_any(const FeatureNames& features) const;
  bool overlaps_scheduling() const {
    return deployment.overlap_scheduling && !wants_any(release.overlap_off_with);
  }
  bool caches_prefixes() const {
    return deployment.prefix_cache && !wants_any(release.prefix_cache_off_with);
  }
};

// What follows if a pool wants a feature that its release does not have.
enum class Lacking {
  kHarmless,
  kLeftOut,  // it starts, but not quite as simulated
  kRefused,
};

struct EngineFeature {
  std::string_view name;
  bool (*wanted)(const PoolSetup&);
  Lacking lacking = Lacking::kHarmless;
  // If it is left out, the scenario's key. If it is refused, what the release lacks, and the fix.
  std::string_view text = {};
};

std::span<const EngineFeature> engine_features();

bool has_feature(const EngineRelease& release, std::string_view feature);

}  // namespace moesim::detail
