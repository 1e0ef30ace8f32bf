#include "calibration/evidence/levels.hpp"

#include <algorithm>
#include <map>
#include <string>

namespace moesim::detail {
namespace {

using enum term::Index;
using Names = std::vector<std::string_view>;

// An effect's spread is its direction's times its level's. Both were chosen on the published runs,
// by their likelihood and their held-out error (docs/accuracy.md).
const std::map<std::string_view, Direction>& directions() {
  static const std::map<std::string_view, Direction> all{
      {"step",
       {{kSmallKernels, kGemmFloors,    kAttentionFloor,  kExpertFloor,     kSharedExpert,
         kWeights,      kExpertWeights, kCacheReads,      kDecodeAttention, kActivations,
         kDenseCompute, kExpertCompute, kPromptAttention, kImbalance,       kLinkLatency,
         kLinkTransfer, kSampling,      kDrafting,        kLaunches,        kHost},
        0.024}},
      {"fixed",
       {{kSmallKernels, kGemmFloors, kAttentionFloor, kExpertFloor, kSharedExpert, kSampling,
         kDrafting},
        0.048}},
      {"compute",
       {{kActivations, kDenseCompute, kExpertCompute, kPromptAttention, kImbalance}, 0.054}},
      {"cache", {{kCacheReads, kDecodeAttention}, 0.12}},
      {"frontend", {{kFrontend, kIntake, kTokenising}, 0.18}},
      {"small kernels", {{kSmallKernels}, 0.06}},
      {"gemm floors", {{kGemmFloors}, 0.072}},
      {"attention floor", {{kAttentionFloor}, 0.09}},
      {"expert floor", {{kExpertFloor}, 0.078}},
      {"shared expert", {{kSharedExpert}, 0.13}},
      {"expert weights", {{kExpertWeights}, 0.042}},
      {"decode attention", {{kDecodeAttention}, 0.12}},
      {"activations", {{kActivations}, 0.18}},
      {"dense compute", {{kDenseCompute}, 0.1}},
      {"expert compute", {{kExpertCompute}, 0.12}},
      {"prompt attention", {{kPromptAttention}, 0.18}},
      {"imbalance", {{kImbalance}, 0.1}},
      {"link latency", {{kLinkLatency}, 0.078}},
      {"link transfer", {{kLinkTransfer}, 0.18}},
      {"sampling", {{kSampling}, 0.16}},
      {"drafting", {{kDrafting}, 0.42}},
      {"launches", {{kLaunches}, 0.18, false}},
      {"host", {{kHost}, 0.12, false}},
      {"tokenising", {{kTokenising}, 0.3}},
      {"hand-off", {{kHandOff}, 0.36}},
      {"warm-up", {{kWarmUp}, 0.36}},
  };
  return all;
}

Level level(Names kinds, double scale, const Names& names, bool stored = true) {
  Level made{std::move(kinds), {}, stored};
  for (const std::string_view name : names) {
    made.directions.push_back(directions().at(name));
    made.directions.back().spread *= scale;
  }
  return made;
}

// Assumptions. Weights and KV cannot stream much faster than they are taken to; kernels were
// measured, if not inside an engine; and the frontend's costs are guesses.
Level population() {
  Level all;
  for (std::size_t i = 0; i < term::kCount; ++i) {
    double spread = i < term::kOfStep ? 0.3 : 0.7;
    if (i == kWeights || i == kCacheReads) spread = 0.05;
    all.directions.push_back({{static_cast<term::Index>(i)}, spread});
  }
  return all;
}

Names with(Names names, const Names& more) {
  names.insert(names.end(), more.begin(), more.end());
  return names;
}

std::vector<Level> make_levels() {
  Names every;
  for (const auto& [name, direction] : directions()) every.push_back(name);
  const Names broad{"step", "fixed", "compute"};
  const Names links{"link latency", "link transfer"};
  const Names host{"launches", "frontend"};
  const Names gpu = with(with(broad, links), {"expert weights", "cache", "expert compute"});
  const Names main = with(gpu, host);
  // Launches follow an engine's own code for a model, so their effect passes to no other engine.
  const Names model = with(gpu, {"frontend"});
  const Names experts{"expert floor", "expert weights", "expert compute"};
  const Names products = with(experts, {"gemm floors", "activations", "dense compute"});
  const Names attention{"attention floor", "cache", "decode attention", "prompt attention"};
  return {
      population(),
      level({"engine"}, 0.85, every),
      level({"vendor"}, 1, with(main, {"decode attention", "prompt attention"})),
      level({"generation"}, 0.8, every),
      level({"gpu"}, 0.35, with(broad, {"launches", "link latency", "expert weights"})),
      level({"engine", "generation"}, 0.8, every),
      level({"format", "generation"}, 1, products),
      level({"format", "generation", "engine"}, 1, products),
      level({"backend", "format"}, 1.9, experts),
      level({"model"}, 0.95, with(model, {"activations"})),
      level({"model", "engine"}, 0.55, main),
      level({"model", "generation"}, 0.8, model),
      level({"model", "engine", "generation"}, 0.75, main),
      level({"cache", "kv", "generation"}, 1.5, attention),
      level({"cache", "kv", "generation", "engine"}, 0.9, attention),
      level({"prompts"}, 1.1, {"expert weights", "imbalance"}),
      level({"prompts", "model"}, 2.5, {"expert weights", "imbalance"}),
      level({"role"}, 0.8, with(host, {"step", "compute"})),
      level({"role", "engine"}, 1.25, with(with(broad, host), {"hand-off", "warm-up"})),
      level({"exchange"}, 1.2, links),
      level({"exchange", "engine", "generation"}, 1.6, links),
      level({"links", "exchange", "engine"}, 2.3, links),
      level({"experts", "engine"}, 0.75, {"fixed", "expert weights", "expert compute"}),
      level({"attention", "engine"}, 1.6, with(host, {"step", "fixed", "cache"})),
      level({"drafts"}, 0.7, {"step", "cache", "expert weights", "launches"}),
      level({"drafts", "engine", "generation"}, 1.6,
            {"step", "fixed", "cache", "expert weights", "launches", "drafting"}),
      level({"date"}, 0.85, broad),
      level({"date", "engine"}, 0.9, with(with(broad, links), host)),
      level({"date", "engine", "generation", "model"}, 0.9, with(broad, host)),
      level({"family"}, 0.8, with(gpu, {"launches"}), false),
      level({"series"}, 1, broad, false),
  };
}

}  // namespace

const std::vector<Level>& evidence_levels() {
  static const std::vector<Level> levels = make_levels();
  return levels;
}

std::vector<Traits> groups_at(const Level& level, const Traits& of_pool) {
  std::vector<Traits> groups(1);
  for (const std::string_view kind : level.kinds) {
    std::vector<Traits> longer;
    for (const std::string& trait : of_pool) {
      if (trait.substr(0, trait.find('=')) != kind) continue;
      for (const Traits& group : groups) longer.emplace_back(group).push_back(trait);
    }
    groups = std::move(longer);
  }
  return groups;
}

}  // namespace moesim::detail
