#include "sim/scenario/consistency.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "models/routing/draw.hpp"
#include "sim/scenario/layout.hpp"
#include "sim/scenario/modality.hpp"

namespace moesim {
namespace {

void refuse_expert_settings(const Scenario& scenario) {
  const auto refuse = [&](bool given, std::string_view key) {
    scenario.require(!given, key, "a dense model has no experts; remove it");
  };
  const auto differs = [](auto value) {
    return to_json_text(value) != to_json_text(decltype(value){});
  };
  const Controls& controls = scenario.controls;
  const Deployment& deployment = scenario.deployment;
  refuse(scenario.capacity.has_value(), "capacity");
  refuse(differs(scenario.placement), "placement");
  refuse(scenario.routing.source != RoutingSource::kUniform && differs(scenario.routing),
         "routing");
  refuse(controls.pinning || controls.dynamic_temperature || controls.route_cache, "controls");
  refuse(deployment.kv_cache != KvCache::kShared, "deployment.kv_cache");
  refuse(deployment.router.location != RouterLocation::kExpertGpus ||
             deployment.router.head != RouterHead::kLinear,
         "deployment.router");
}

void check_routing(const Scenario& scenario) {
  const RoutingSettings& routing = scenario.routing;
  const Experts& experts = scenario.model.experts;
  scenario.require(
      experts.count <= kMaxRoutedExperts && experts.groups <= 32, "model",
      fmt::format("moesim routes over at most {} experts in 32 groups", kMaxRoutedExperts));
  const double greatest = greatest_load_cv(experts.count, experts.top_k);
  scenario.require(routing.load_cv.value_or(0) <= greatest, "routing.load_cv",
                   fmt::format("with {} of {} experts it cannot exceed {:.2f}; lower it",
                               experts.top_k, experts.count, greatest));
  const std::vector<std::string> names = scenario.workload.domain_names();
  const std::vector<std::string_view> known(names.begin(), names.end());
  for (const DomainCounts& domain : routing.domains) {
    if (std::count(names.begin(), names.end(), domain.name) > 0) continue;
    scenario.fail("routing.domains", fmt::format("the workload has no domain \"{}\"; {}",
                                                 domain.name, suggest(domain.name, known)));
  }
}

void check_controls(const Scenario& scenario) {
  const Controls& controls = scenario.controls;
  const Experts& experts = scenario.model.experts;
  if (controls.pinning) {
    const int group = controls.pinning->group_experts;
    scenario.require(group >= experts.top_k && group <= experts.count,
                     "controls.pinning.group_experts",
                     fmt::format("a token chooses {} of {} experts; choose a size between those",
                                 experts.top_k, experts.count));
    scenario.require(!scenario.routing.progressive_sparsity_steps || group == experts.count,
                     "controls.pinning",
                     "routing.progressive_sparsity_steps starts with more experts than a group "
                     "has; remove one of them");
  }
  scenario.require(!controls.dynamic_temperature || scenario.routing.noise > 0,
                   "controls.dynamic_temperature",
                   "temperature moves choices only through noise; set routing.noise above 0");
}

void check_expert_memory(const Scenario& scenario) {
  const PlacementSettings& placement = scenario.placement;
  const int experts = scenario.model.experts.count;
  if (const auto& fp8 = placement.fp8_experts) {
    scenario.require(
        bytes_of(served_model(scenario).precision.experts.dtype) == Bytes{2},
        "placement.fp8_experts",
        "the other experts must have 16 bits; set deployment.weight_dtype, or remove it");
    scenario.require(
        fp8->hottest <= experts && std::all_of(fp8->experts.begin(), fp8->experts.end(),
                                               [&](int id) { return id < experts; }),
        "placement.fp8_experts",
        fmt::format("the model has experts 0 to {}; stay within them", experts - 1));
  }
  if (placement.residency) {
    scenario.require(placement.residency->experts <= experts, "placement.residency.experts",
                     fmt::format("is more than the model's {}; lower it", experts));
    scenario.require(placement.redundant_experts == 0 && !placement.rebalance,
                     "placement.residency",
                     "cannot go with redundant experts or rebalancing; remove one of them");
  }
}

void check_pool(const Scenario& scenario, const Pool& pool, const std::string& key) {
  const PlacementSettings& placement = scenario.placement;
  const Experts& experts = scenario.model.experts;
  scenario.require(pool.max_batch_tokens > scenario.deployment.draft_tokens(),
                   key + ".max_batch_tokens",
                   "must hold a request's draft tokens and one more; raise it");
  scenario.require(!pool.dual_batch_overlap || pool.stage_gpus() > 1, key + ".dual_batch_overlap",
                   "one GPU has no communication to hide; remove it");
  scenario.require(
      !pool.shared_expert_overlap || (experts.shared_width > 0 && pool.stage_gpus() > 1),
      key + ".shared_expert_overlap",
      "needs a model with a shared expert, on several GPUs; remove it");
  scenario.require(placement.sharding != Sharding::kGatherWeights || pool.slices() > 1,
                   "placement.sharding",
                   "no expert is cut; make ep smaller than tp x dp, or remove it");
  if (placement.group_gpus) {
    scenario.require(
        pool.exchanges_tokens(), "placement.group_gpus",
        fmt::format("with all-gather every GPU gets every token; set {}.all_to_all", key));
    scenario.require(
        *placement.group_gpus % pool.slices() == 0 &&
            pool.stage_gpus() % *placement.group_gpus == 0,
        "placement.group_gpus",
        fmt::format("must be a multiple of the {} GPUs of an expert, and divide tp x dp = {}",
                    pool.slices(), pool.stage_gpus()));
  }
  if (placement.residency) {
    scenario.require(
        placement.residency->experts % pool.ep == 0, "placement.residency.experts",
        fmt::format("must be a multiple of ep = {}, as each rank keeps its share", pool.ep));
  }
  if (placement.groups_within_nodes.value_or(false)) {
    const int nodes = ceil_div(pool.stage_gpus(), scenario.node_of(pool).gpus);
    scenario.require(experts.groups % nodes == 0 && pool.ep % nodes == 0,
                     "placement.groups_within_nodes",
                     fmt::format("{} expert groups do not divide over {} nodes; remove it",
                                 experts.groups, nodes));
  }
}

void check_autoscaling(const Scenario& scenario, const Pool& pool, const std::string& key) {
  if (!pool.autoscaling) return;
  int most = pool.autoscaling->min_replicas;
  for (const ScheduledSize& size : pool.autoscaling->schedule) most = std::max(most, size.replicas);
  scenario.require(
      most <= pool.replicas, key + ".autoscaling",
      fmt::format(
          "asks for {} replicas, and {}.replicas, the most that it may have, is {}; raise that",
          most, key, pool.replicas));
}

void check_class_limits(const Scenario& scenario) {
  const std::vector<std::string> names = scenario.workload.class_names();
  const std::vector<std::string_view> known(names.begin(), names.end());
  for (const auto& [key, limit] : scenario.slo.limits) {
    const std::string_view name = detail::limited_class(key);
    if (name.empty() || std::ranges::count(known, name) > 0) continue;
    scenario.fail("slo.classes",
                  fmt::format("the workload has no class \"{}\"; {}", name, suggest(name, known)));
  }
}

void check_faults(const Scenario& scenario, const Siting& siting) {
  int gpus = 0;
  int nodes = 0;
  for (const Cluster& part : siting.parts) {
    gpus += part.gpus();
    nodes += part.nodes;
  }
  int replicas = 0;
  for (const auto& each : detail::pools_of(scenario.deployment)) replicas += each.pool->replicas;
  for (std::size_t i = 0; i < scenario.faults.events.size(); ++i) {
    const Fault& fault = scenario.faults.events[i];
    const auto within = [&](std::optional<int> value, int count, std::string_view name) {
      scenario.require(
          value.value_or(0) < count, fmt::format("faults.events[{}].{}", i, name),
          fmt::format("the deployment has {} of them, numbered from 0; name one of those", count));
    };
    within(fault.gpu, gpus, "gpu");
    within(fault.node, nodes, "node");
    within(fault.replica, replicas, "replica");
    if (!fault.strikes_expert()) continue;
    within(fault.expert, scenario.model.experts.count, "expert");
    within(fault.layer, scenario.model.moe_layers(), "layer");
    if (!fault.layer) continue;
    const auto layers = detail::modality_of(scenario.model).experts_by_layer(scenario.model);
    within(fault.expert, layers[*fault.layer].count, "expert");
  }
}

}  // namespace

void check_against_model(const Scenario& scenario) {
  scenario.require(!scenario.controls.spare_capacity_fill || scenario.capacity,
                   "controls.spare_capacity_fill",
                   "without a \"capacity\" nothing is spare; add one");
  scenario.require(!scenario.deployment.speculative || scenario.deployment.phase != Phase::kPrefill,
                   "deployment.speculative", "a prefill pool does not decode; remove it");
  scenario.require(!scenario.deployment.offloads_kv() ||
                       (scenario.deployment.prefix_cache && !scenario.model.vision),
                   "deployment.kv_offload",
                   "keeps the prefixes of a language model; turn prefix_cache on, or remove it");
  scenario.require(
      !scenario.cost.mix || !scenario.deployment.prefill || !scenario.deployment.prefill->node,
      "cost.mix", "counts nodes of one type; remove deployment.prefill.node, or this");
  check_class_limits(scenario);
  if (scenario.model.experts.count == 0) return refuse_expert_settings(scenario);
  const detail::Modality& modality = detail::modality_of(scenario.model);
  modality.check_settings(scenario);
  for (const Scenario& stack : modality.stack_scenarios(scenario)) check_routing(stack);
  check_controls(scenario);
  check_expert_memory(scenario);
}

void check_against_layout(const Scenario& scenario) {
  const Deployment& deployment = scenario.deployment;
  for (const auto& each : detail::pools_of(deployment)) {
    check_pool(scenario, *each.pool, std::string(each.key));
    check_autoscaling(scenario, *each.pool, std::string(each.key));
  }
  const Siting siting = site_replicas(scenario);
  const Cluster& cluster = scenario.cluster;
  scenario.require(
      siting.parts[0].nodes <= cluster.nodes, "cluster.nodes",
      fmt::format("the deployment takes {} nodes of {} GPUs, and the cluster has {}; raise "
                  "it, or lower replicas x tp x dp x pp",
                  siting.parts[0].nodes, cluster.node.gpus, cluster.nodes));
  check_faults(scenario, siting);
}

}  // namespace moesim
