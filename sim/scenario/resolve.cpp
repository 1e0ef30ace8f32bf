#include <fmt/core.h>

#include <algorithm>

#include "core/statistics.hpp"
#include "models/attention/kind.hpp"
#include "models/routing/load_curves.hpp"
#include "sim/experts/placement.hpp"
#include "sim/scenario/consistency.hpp"
#include "sim/scenario/engine_defaults.hpp"
#include "sim/scenario/engine_release.hpp"
#include "sim/scenario/layout.hpp"
#include "sim/scenario/memory.hpp"
#include "sim/scenario/vision_scenario.hpp"

namespace moesim {
namespace {

constexpr int kMaxReplicaGpus = 1024;
// Tokens of KV on each attention rank that a layout which moesim chooses should have; assumed.
constexpr double kRoomyTokens = 65536;
using detail::kLeastKvTokens;

[[noreturn]] void refuse_misfit(const Scenario& scenario, const Pool& given, const Pool& pool,
                                std::string_view key) {
  const Node& node = scenario.node_of(pool);
  std::optional<Pool> smallest =
      detail::smallest_launchable_layout(scenario, given, kLeastKvTokens, kMaxReplicaGpus);
  if (!smallest) smallest = smallest_layout(scenario, given, kLeastKvTokens, kMaxReplicaGpus);
  const std::string fix =
      smallest ? fmt::format("The smallest layout that fits is {} ({} GPUs, {} of {}).",
                             layout_text(*smallest), smallest->replica_gpus(),
                             ceil_div(smallest->replica_gpus(), node.gpus), node.name)
               : fmt::format("No layout of up to {} GPUs fits with these limits.", kMaxReplicaGpus);
  scenario.fail(
      key, fmt::format("{} does not fit in memory with {}. On each {}:\n{}{} A smaller "
                       "weight_dtype or max_batch_tokens, or a larger memory_fraction, "
                       "also frees memory",
                       scenario.model.name, layout_text(pool), node.gpu.name,
                       memory_table(plan_memory(scenario, served_model(scenario), pool)), fix));
}

Pool chosen_layout(const Scenario& scenario, const Pool& given, std::string_view key) {
  // The pools without nodes of their own share the cluster equally.
  const int share =
      std::max<int>(1, std::ranges::count_if(detail::pools_of(scenario.deployment),
                                             [](const auto& each) { return !each.pool->node; }));
  const int available =
      given.node ? kMaxReplicaGpus : scenario.cluster.gpus() / share / std::max(1, given.replicas);
  // One that would not start is taken only if none would, and the verdict then says why.
  for (const auto search : {detail::smallest_launchable_layout, smallest_layout}) {
    for (const double tokens : {kRoomyTokens, kLeastKvTokens}) {
      std::optional<Pool> pool =
          search(scenario, given, tokens, std::min(available, kMaxReplicaGpus));
      if (!pool) continue;
      if (pool->replicas == 0 && !given.node) {
        pool->replicas =
            detail::replicas_in(0, available, pool->replica_gpus(), scenario.cluster.node.gpus);
      }
      return *pool;
    }
  }
  Pool widest = given;  // so that the refusal has a table to show
  widest.tp = std::clamp(available, 1, std::min(8, scenario.node_of(given).gpus));
  while (detail::divisible_heads(scenario.model) % widest.tp != 0) --widest.tp;
  (scenario.model.experts.count > 0 ? widest.dp : widest.pp) = std::max(1, available / widest.tp);
  refuse_misfit(scenario, given, with_defaults(scenario, widest), key);
}

Pool resolve_pool(const Scenario& scenario, const Pool& given, std::string_view key) {
  Pool pool =
      given.layout_is_open() ? chosen_layout(scenario, given, key) : with_defaults(scenario, given);
  pool.replicas = std::max(pool.replicas, 1);
  scenario.require(1.0 * pool.tp * pool.dp * pool.pp <= kMaxReplicaGpus, key,
                   fmt::format("tp x dp x pp is over {} GPUs; use more replicas", kMaxReplicaGpus));
  if (const auto wrong = layout_problem(scenario, pool)) {
    scenario.fail(fmt::format("{}.{}", key, wrong->key), wrong->problem);
  }
  if (!plan_memory(scenario, served_model(scenario), pool).holds(kLeastKvTokens)) {
    refuse_misfit(scenario, given, pool, key);
  }
  pool.profile = detail::profile_in_use(scenario, pool);
  return pool;
}

void count_redundant_in_file(Scenario& scenario) {
  PlacementSettings& placement = scenario.placement;
  const Placement slots = read_placement(placement.file);
  const int redundant = static_cast<int>(slots[0].size()) - scenario.model.experts.count;
  scenario.require(redundant >= 0, "placement.file",
                   "has fewer slots than the model has experts; use a placement of this model");
  scenario.require(placement.redundant_experts == 0 || placement.redundant_experts == redundant,
                   "placement.redundant_experts",
                   fmt::format("the file has {}; set that, or remove it", redundant));
  placement.redundant_experts = redundant;
}

// A scenario that shapes the skew itself keeps its shape, and likewise its locality.
void take_recorded_routing(const Model& model, RoutingSettings& routing) {
  const RoutingSettings usual;
  if (!routing.load_curves.empty()) {
    std::vector<double> cvs;
    for (const LoadCurve& curve : routing.load_curves)
      cvs.push_back(coefficient_of_variation(detail::loads_along(curve, model.experts.count)));
    routing.load_cv = mean(cvs);
    return;
  }
  const std::optional<RoutingSettings> recorded = detail::recorded_routing(model);
  if (!recorded) return;
  routing.load_cv = recorded->load_cv;
  if (routing.layer_spread == usual.layer_spread && routing.cold_tail == usual.cold_tail)
    routing.load_curves = recorded->load_curves;
  if (routing.locality == usual.locality) routing.locality = recorded->locality;
}

void fill_model_defaults(Scenario& scenario) {
  const Model& model = scenario.model;
  Deployment& deployment = scenario.deployment;
  if (deployment.engine_version.empty())
    deployment.engine_version = detail::engine_release(deployment).version;
  if (!deployment.weight_dtype) deployment.weight_dtype = weight_dtype(model);
  if (!deployment.kv_dtype) deployment.kv_dtype = model.precision.kv;
  if (deployment.block_tokens == 0)
    deployment.block_tokens = detail::default_block_tokens(scenario);
  RoutingSettings& routing = scenario.routing;
  if (routing.source == RoutingSource::kSynthetic && !routing.load_cv && model.experts.count > 0) {
    double typical = typical_load_cv(model.experts.count, model.experts.top_k);
    for (const Scenario& block : block_scenarios(scenario)) {
      typical =
          std::min(typical, typical_load_cv(block.model.experts.count, block.model.experts.top_k));
    }
    routing.load_cv = typical;
    take_recorded_routing(model, routing);
  }
}

}  // namespace

Scenario resolve(Scenario scenario) {
  Deployment& deployment = scenario.deployment;
  check_against_model(scenario);
  if (scenario.placement.policy == PlacementPolicy::kFile) count_redundant_in_file(scenario);
  fill_model_defaults(scenario);
  for (const auto& each : detail::pools_of(deployment)) {
    each.pool->phase = each.phase();
    *each.pool = resolve_pool(scenario, *each.pool, each.key);
    if (each.pool->dp > 1 && !deployment.dp_balancer &&
        deployment.load_balancer == Deployment{}.load_balancer) {
      deployment.dp_balancer = detail::engine_release(deployment).dp_balancer;
    }
  }
  check_against_layout(scenario);
  if (scenario.name.empty()) {
    scenario.name = fmt::format("{} on {} {}", scenario.model.name, detail::gpus_in_use(deployment),
                                scenario.cluster.node.gpu.name);
  }
  return scenario;
}

}  // namespace moesim
