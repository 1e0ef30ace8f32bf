#include "sim/scenario/memory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "models/attention/kind.hpp"
#include "models/sizes.hpp"
#include "sim/scenario/modality.hpp"

namespace moesim {
namespace {

// Assumptions, in the range that engines' start-up logs report.
constexpr Bytes kContext = gigabytes(1.0);
constexpr Bytes kGraphs = gigabytes(0.5);
constexpr Bytes kNcclBuffers = gigabytes(0.5);
constexpr Bytes kExchangeBuffers = gigabytes(1.5);
constexpr double kLiveHiddenStates = 8;    // for each token: residual, norms, q, k, v and outputs
constexpr double kMoeChunkTokens = 16384;  // engines run larger MoE batches in pieces
constexpr Bytes kActivation{2};
constexpr Bytes kLogit{8};  // FP32, and a copy for sampling

Bytes expert_bytes_per_layer(const Scenario& scenario, const Model& model, const Pool& pool) {
  const PlacementSettings& placement = scenario.placement;
  const int copies = model.experts.count + placement.redundant_experts;
  const int held = ceil_div(placement.residency ? placement.residency->experts : copies, pool.ep);
  ExpertShape shape = expert_shape(model, pool.slices());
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

Bytes activation_bytes(const Scenario& scenario, const Model& model, const Pool& pool) {
  const double tokens = pool.max_batch_tokens;
  const double dense =
      tokens * 3.0 * std::max(model.dense_width, model.experts.shared_width) / pool.tp;
  const double seen = std::min(tokens * pool.dp, std::max(tokens, kMoeChunkTokens));
  const double routed = seen * model.experts.top_k *
                        (model.hidden + 3.0 * model.experts.width / pool.slices()) /
                        (pool.exchanges_tokens() ? std::min(pool.ep, 2) : 1);
  const Bytes gathered = scenario.placement.sharding == Sharding::kGatherWeights
                             ? expert_shape(model, 1).bytes()
                             : Bytes{};
  return (tokens * kLiveHiddenStates * model.hidden + std::max(dense, routed)) * kActivation +
         gathered +
         std::min(pool.max_batch_requests, pool.max_batch_tokens) * (model.vocabulary * kLogit);
}

Bytes kv_budget(const MemoryPlan& plan, MemoryRule rule, double fraction) {
  const Bytes free = plan.total - plan.fixed();
  switch (rule) {
    case MemoryRule::kWeightsAndKv:
      return std::min(free, plan.total * fraction - plan.weights - kContext);
    case MemoryRule::kFreeAfterLoad:
      return std::min(free, free * fraction);
    default:
      return plan.total * fraction - plan.fixed();
  }
}

MemoryPlan plan_stage(const Scenario& scenario, const Model& model, const Pool& pool, int stage) {
  MemoryPlan plan{.total = scenario.node_of(pool).gpu.memory()};
  detail::modality_of(model).add_memory(scenario, model, pool, stage, plan);
  plan.buffers = kContext + (pool.graph_max_tokens != 0 ? kGraphs : Bytes{}) +
                 (pool.replica_gpus() > 1 ? kNcclBuffers : Bytes{}) +
                 (pool.exchanges_tokens() ? kExchangeBuffers : Bytes{});
  plan.kv = kv_budget(plan, rules_of(scenario.deployment.engine).memory,
                      pool.memory_fraction.value_or(1));
  return plan;
}

}  // namespace

void detail::add_transformer_memory(const Scenario& scenario, const Model& model, const Pool& pool,
                                    int stage, MemoryPlan& plan) {
  const std::size_t layers = model.layers.size();
  std::vector<Layer> held(model.layers.begin() + layers * stage / pool.pp,
                          model.layers.begin() + layers * (stage + 1) / pool.pp);
  const bool last = stage == pool.pp - 1;
  if (last && scenario.deployment.speculative) {
    held.insert(held.end(), scenario.deployment.speculative->draft_layers, model.layers.back());
  }
  plan.footprint.window = model.attention.window;
  plan.footprint.reuse_tokens = prefix_reuse_tokens(model);
  for (const detail::LayerClass& alike : detail::layer_classes(held)) {
    const detail::AttentionLayer attention = detail::attention_of(model, alike.layer, pool.tp);
    plan.weights += alike.count * detail::layer_weight_bytes(model, alike.layer, pool.tp);
    if (alike.layer.moe) plan.weights += alike.count * routed_weights(scenario, model, pool);
    add_cache(plan.footprint, scenario.deployment, model, alike, attention.cache);
  }
  const int embeddings = pool.pp == 1 && model.tied_embeddings ? 1 : (stage == 0) + last;
  plan.weights += embeddings * output_head(model, pool.tp).bytes();
  plan.weights = plan.weights * model.precision.size_factor;
  plan.activations = activation_bytes(scenario, model, pool);
}

Matrix served_router(const Scenario& scenario, const Model& model) {
  Matrix router = router_matrix(model);
  if (scenario.deployment.router.head == RouterHead::kAugmented) router.inputs *= 4;
  return router;
}

MemoryPlan plan_memory(const Scenario& scenario, const Model& model, const Pool& pool) {
  constexpr double kTypicalRequest = 4096;  // tokens; only ranks the stages
  const auto room = [](const MemoryPlan& plan) {
    return plan.kv.value < 0 ? plan.kv.value : plan.kv / plan.footprint.of(kTypicalRequest);
  };
  MemoryPlan fullest = plan_stage(scenario, model, pool, 0);
  for (int stage = 1; stage < pool.pp; ++stage) {
    const MemoryPlan plan = plan_stage(scenario, model, pool, stage);
    if (room(plan) < room(fullest)) fullest = plan;
  }
  return fullest;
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
