#include "sim/scenario/memory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "models/attention/kind.hpp"
#include "models/sizes.hpp"
#include "sim/scenario/modality.hpp"
#include "sim/scenario/working_memory.hpp"

namespace moesim {
namespace {

// The MXFP4 kernels take whole tiles, so engines pad each slice as they load it. These are the
// tiles of vLLM's Marlin kernel.
ExpertShape as_loaded(ExpertShape shape) {
  constexpr int kWidthTile = 128;
  constexpr int kHiddenTile = 256;
  if (shape.format.dtype != Dtype::kMxfp4) return shape;
  shape.width = ceil_div(shape.width, kWidthTile) * kWidthTile;
  shape.hidden = ceil_div(shape.hidden, kHiddenTile) * kHiddenTile;
  return shape;
}

Bytes expert_bytes_per_layer(const Scenario& scenario, const Model& model, const Pool& pool) {
  const PlacementSettings& placement = scenario.placement;
  const int copies = model.experts.count + placement.redundant_in(pool);
  const int held = ceil_div(placement.residency ? placement.residency->experts : copies, pool.ep);
  ExpertShape shape = as_loaded(expert_shape(model, pool.slices()));
  const Bytes full = shape.bytes();
  if (!placement.fp8_experts) return held * full;
  // Over the layers, a rank is taken to hold its even share of the FP8 experts.
  const double share = std::min(1.0, 1.0 * placement.fp8_experts->count() / copies);
  shape.format = {Dtype::kFp8};
  return held * (share * shape.bytes() + (1 - share) * full);
}

Bytes routed_weights(const Scenario& scenario, const Model& model, const Pool& pool) {
  const bool local_router = scenario.deployment.router.location == RouterLocation::kExpertGpus;
  return (local_router ? served_router(scenario, model).bytes() : Bytes{}) +
         expert_bytes_per_layer(scenario, model, pool);
}

// To decode with latent attention, engines keep a 16-bit copy of a quantised up-projection.
Bytes absorbed_copy(const Model& model, int tp) {
  const Attention& attention = model.attention;
  if (weight_bits(model.precision.attention.dtype) == 16 || model.compressed.ratio > 0) return {};
  return Matrix{attention.kv_rank,
                attention.heads / tp * (attention.head_dim + attention.value_dim)}
      .bytes();
}

void add_cache(KvFootprint& footprint, const Deployment& deployment, const Model& model,
               const detail::LayerClass& alike, const detail::AttentionCache& cache) {
  const bool per_expert = alike.layer.moe && deployment.kv_cache == KvCache::kPerExpert;
  const Bytes token = cache.per_token * alike.count * (per_expert ? model.experts.top_k : 1);
  footprint.fixed += cache.state * alike.count;
  if (cache.recurrent) footprint.stored_state += cache.state * alike.count;
  if (cache.window == 0 || !deployment.trim_windows) {
    footprint.per_token += token;
  } else if (cache.window == footprint.window) {
    footprint.per_windowed_token += token;
  } else {
    footprint.other_windows.push_back({token, cache.window});
  }
}

// A prefix-cache hit must end where every layer, in any stage, can resume: at a common multiple.
int prefix_reuse_tokens(const Model& model) {
  int tokens = 1;
  for (const detail::LayerClass& alike : detail::attention_classes(model)) {
    tokens = std::lcm(tokens, detail::attention_of(model, alike.layer, 1).cache.reuse_tokens);
  }
  return tokens;
}

// SGLang with its prefix cache gives windowed layers and recurrent states pools of their own, in a
// fixed ratio to that of the full layers. Whichever pool fills first sets the limit.
void split_into_pools(const detail::PoolSetup& setup, MemoryPlan& plan) {
  constexpr int kStatesOfRequest = 3;  // its own, and two that SGLang keeps for the prefix cache
  const detail::EngineRelease& release = setup.release;
  KvFootprint& footprint = plan.footprint;
  if (!setup.caches_prefixes() || footprint.per_token == Bytes{} ||
      setup.model.compressed.ratio > 0)
    return;
  if (const double share = release.windowed_pool_share;
      share > 0 && footprint.per_windowed_token > Bytes{}) {
    plan.cached = footprint;
    footprint.per_token += share * footprint.per_windowed_token;
    footprint.per_windowed_token = footprint.per_token * (1 / share - 1);
  } else if (release.state_pool_share > 0 && footprint.stored_state > Bytes{}) {
    plan.cached = footprint;
    const Bytes states = plan.kv * release.state_pool_share / (1 + release.state_pool_share);
    plan.most_requests =
        static_cast<int>(std::clamp(states / footprint.stored_state / kStatesOfRequest, 1.0, 1e9));
    footprint.per_token = footprint.per_token * (1 + release.state_pool_share);
    footprint.fixed -= footprint.stored_state;
  }
}

// Each engine takes its fraction of something else, and none can have more than is free.
void set_kv_budget(const detail::PoolSetup& setup, const detail::WorkingMemory& working,
                   MemoryPlan& plan) {
  const detail::EngineRelease& release = setup.release;
  const double fraction = setup.pool.memory_fraction.value_or(1);
  const Bytes visible = plan.total - detail::kDriverMemory;
  const Bytes free = plan.total - plan.fixed();
  if (release.memory_rule == MemoryRule::kFreeAfterLoad) {
    plan.kv = free * fraction;
  } else if (release.memory_rule == MemoryRule::kWeightsAndKv) {
    const Bytes before_loading = visible - detail::kContextMemory - working.collectives;
    plan.kv = before_loading * fraction - plan.weights - working.rotary_table;
    plan.unreserved =
        std::max(Bytes{}, working.graphs + working.exchange - before_loading * (1 - fraction));
  } else {
    plan.kv = free - visible * (1 - fraction) +
              (release.fraction_covers_graphs ? Bytes{} : working.graphs) +
              (release.fraction_covers_context ? Bytes{} : detail::kContextMemory);
  }
  plan.kv = std::min(plan.kv, free) + gigabytes(setup.pool.extra_kv_gb);
  plan.buffers -= std::max(Bytes{}, plan.kv - free);  // which were then smaller than estimated
}

MemoryPlan plan_stage(const detail::PoolSetup& setup, const Model& model,
                      const detail::WorkingMemory& working, int stage) {
  MemoryPlan plan{.total = setup.node.gpu.memory(),
                  .activations = working.activations,
                  .buffers = detail::kDriverMemory + detail::kContextMemory + working.buffers()};
  detail::modality_of(model).add_memory(setup.scenario, model, setup.pool, stage, plan);
  set_kv_budget(setup, working, plan);
  split_into_pools(setup, plan);
  if (const std::optional<int> most = setup.pool.max_kv_tokens) {
    const KvFootprint& each = plan.footprint;
    const Bytes states = each.fixed * setup.pool.max_batch_requests;
    plan.kv = std::min(plan.kv, each.of(*most) + each.per_windowed_token * *most + states);
  }
  return plan;
}

MemoryPlan fullest_stage(const detail::PoolSetup& setup, const Model& model,
                         const detail::WorkingMemory& working) {
  constexpr double kTypicalRequest = 4096;  // tokens; only ranks the stages
  const auto room = [](const MemoryPlan& plan) {
    return plan.kv.value < 0 ? plan.kv.value : plan.kv / plan.footprint.of(kTypicalRequest);
  };
  MemoryPlan fullest = plan_stage(setup, model, working, 0);
  for (int stage = 1; stage < setup.pool.pp; ++stage) {
    const MemoryPlan plan = plan_stage(setup, model, working, stage);
    if (room(plan) < room(fullest)) fullest = plan;
  }
  return fullest;
}

}  // namespace

void detail::add_transformer_memory(const Scenario& scenario, const Model& model, const Pool& pool,
                                    int stage, MemoryPlan& plan) {
  const std::size_t layers = model.layers.size();
  std::vector<Layer> held(model.layers.begin() + layers * stage / pool.pp,
                          model.layers.begin() + layers * (stage + 1) / pool.pp);
  const bool last = stage == pool.pp - 1;
  const auto& drafts = scenario.deployment.speculative;
  const int draft_layers = last && drafts ? drafts->draft_layers : 0;
  held.insert(held.end(), draft_layers, model.layers.back());
  plan.footprint.window = model.attention.window;
  plan.footprint.reuse_tokens = prefix_reuse_tokens(model);
  for (const detail::LayerClass& alike : detail::layer_classes(held)) {
    const detail::AttentionLayer attention =
        detail::attention_of(model, alike.layer, pool.tp, pool.cp);
    plan.weights += alike.count * detail::layer_weight_bytes(model, alike.layer, pool.tp);
    if (alike.layer.moe) plan.weights += alike.count * routed_weights(scenario, model, pool);
    if (attention.cache.per_token > Bytes{})
      plan.weights += alike.count * absorbed_copy(model, pool.tp);
    add_cache(plan.footprint, scenario.deployment, model, alike, attention.cache);
  }
  const int embeddings = pool.pp == 1 && model.tied_embeddings ? 1 : (stage == 0) + last;
  plan.weights += embeddings * output_head(model, pool.tp).bytes();
  plan.weights = plan.weights * model.precision.size_factor;
  // A draft layer first projects a token's embedding and hidden state to one.
  plan.weights += draft_layers * Matrix{2 * model.hidden, model.hidden}.bytes();
  if (stage == 0) plan.weights += bytes_of(Dtype::kBf16) * model.vision_tower_parameters / pool.tp;
}

Matrix served_router(const Scenario& scenario, const Model& model) {
  Matrix router = router_matrix(model);
  if (scenario.deployment.router.head == RouterHead::kAugmented) router.inputs *= 4;
  return router;
}

// What would fit if the engine sent its steps to the experts in pieces can still be simulated.
MemoryPlan plan_memory(const Scenario& scenario, const Model& model, const Pool& pool) {
  const detail::PoolSetup setup(scenario, pool);
  const detail::WorkingMemory working = detail::working_memory(setup, model);
  MemoryPlan whole = fullest_stage(setup, model, working);
  const bool too_large = detail::low_latency_buffer(setup, detail::low_latency_tokens(setup)) >
                         detail::kLargestLowLatencyBuffer;
  if (whole.holds(detail::kLeastKvTokens) && !too_large) return whole;
  const detail::WorkingMemory smaller = detail::working_memory(setup, model, true);
  MemoryPlan in_pieces = fullest_stage(setup, model, smaller);
  in_pieces.overflow =
      working.activations + working.buffers() - smaller.activations - smaller.buffers();
  return in_pieces.overflow > Bytes{} ? in_pieces : whole;
}

std::string memory_table(const MemoryPlan& plan) {
  const auto row = [](std::string_view name, Bytes size) {
    return fmt::format("  {:<28}{:>9.1f} GB\n", name, in_gb(size));
  };
  return row("GPU memory", plan.total) + row("weights", plan.weights) +
         row("activations", plan.activations) + row("buffers", plan.buffers) +
         row("held back by memory_fraction", plan.total - plan.fixed() - plan.kv) +
         row("left for KV", plan.kv);
}

}  // namespace moesim
