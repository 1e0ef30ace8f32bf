#include "sim/scenario/layout.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "models/attention/kind.hpp"
#include "sim/scenario/engine_defaults.hpp"
#include "sim/scenario/launch_rules.hpp"
#include "sim/scenario/modality.hpp"

namespace moesim {
namespace {

std::optional<LayoutProblem> expert_problem(const PlacementSettings& placement, int experts,
                                            const Pool& pool) {
  if (experts == 0) {
    if (pool.ep == 1) return {};
    return LayoutProblem{"ep", "a dense model has no experts to spread; set it to 1"};
  }
  const int slots = experts + placement.redundant_in(pool);
  if (pool.ep > slots) {
    return LayoutProblem{"ep",
                         fmt::format("{} ranks are more than the {} experts and copies; lower "
                                     "it, or raise placement.redundant_experts",
                                     pool.ep, slots)};
  }
  if (ceil_div(slots, pool.ep) > experts) {
    return LayoutProblem{"ep", fmt::format("with {} redundant experts a rank would hold one twice; "
                                           "raise it, or lower placement.redundant_experts",
                                           placement.redundant_experts)};
  }
  const bool even = placement.policy == PlacementPolicy::kBalanced ||
                    placement.policy == PlacementPolicy::kFile || placement.rebalance;
  if (even && slots % pool.ep != 0) {
    return LayoutProblem{"ep",
                         fmt::format("{} experts and copies do not divide over {} ranks; set "
                                     "placement.redundant_experts to {}",
                                     slots, pool.ep, ceil_div(slots, pool.ep) * pool.ep - experts)};
  }
  return {};
}

// The usual layouts: tensor parallelism inside a node, and across nodes either data-parallel
// attention with expert parallelism, or a pipeline.
std::vector<Pool> layouts_of(const Scenario& scenario, const Pool& settings, int gpus) {
  const int node_gpus = std::min(8, scenario.node_of(settings).gpus);
  std::vector<Pool> layouts;
  const auto add = [&](int tp, int dp, int ep, int pp) {
    Pool& pool = layouts.emplace_back(settings);
    std::tie(pool.tp, pool.dp, pool.ep, pool.pp) = std::tuple{tp, dp, ep, pp};
  };
  if (gpus <= node_gpus) {
    add(gpus, 1, 1, 1);
    add(gpus, 1, gpus, 1);
    return layouts;
  }
  for (int tp = 1; tp <= node_gpus; tp *= 2) add(tp, gpus / tp, gpus, 1);
  add(node_gpus, 1, 1, gpus / node_gpus);
  add(node_gpus, 1, node_gpus, gpus / node_gpus);
  return layouts;
}

std::optional<Pool> first_layout(const Scenario& scenario, const Pool& settings, double tokens,
                                 int max_gpus, bool must_start) {
  const Model model = served_model(scenario);
  const int node_gpus = std::min(8, scenario.node_of(settings).gpus);
  for (int gpus = 1; gpus <= max_gpus;
       gpus = gpus < node_gpus ? std::min(2 * gpus, node_gpus) : gpus + node_gpus) {
    for (const Pool& layout : layouts_of(scenario, settings, gpus)) {
      const Pool pool = with_defaults(scenario, layout);
      if (layout_problem(scenario, pool)) continue;
      const MemoryPlan memory = plan_memory(scenario, model, pool);
      if (memory.holds(tokens) &&
          (!must_start || detail::launch_refusals({scenario, pool}, model, memory).empty())) {
        return pool;
      }
    }
  }
  return {};
}

GpuId site_pool(const Pool& pool, int node_gpus, GpuId next, std::vector<GpuId>& firsts) {
  for (int replica = 0; replica < pool.replicas; ++replica) {
    next = next_start(next, pool.replica_gpus(), node_gpus);
    firsts.push_back(next);
    next += pool.replica_gpus();
  }
  return next;
}

}  // namespace

std::optional<LayoutProblem> layout_problem(const Scenario& scenario, const Pool& pool) {
  const Model& model = scenario.model;
  if (model.attention.heads % pool.tp != 0) {
    return LayoutProblem{"tp", fmt::format("{} does not divide the model's {} attention heads; "
                                           "choose a divisor, and use dp or pp for more GPUs",
                                           pool.tp, model.attention.heads)};
  }
  if (const int heads = detail::divisible_heads(model); heads % pool.tp != 0) {
    return LayoutProblem{"tp",
                         fmt::format("{} does not divide the heads, or the groups of heads, of "
                                     "every layer; choose a divisor of {}, and use dp or pp "
                                     "for more GPUs",
                                     pool.tp, heads)};
  }
  if (pool.tp % pool.cp != 0) {
    return LayoutProblem{
        "cp", fmt::format(
                  "{} does not divide tp = {}, whose GPUs it groups; choose a divisor, or raise tp",
                  pool.cp, pool.tp)};
  }
  if (pool.stage_gpus() % pool.ep != 0) {
    return LayoutProblem{"ep", fmt::format("{} does not divide tp x dp = {}; choose a divisor",
                                           pool.ep, pool.stage_gpus())};
  }
  if (pool.pp > std::ssize(model.layers)) {
    return LayoutProblem{"pp",
                         fmt::format("is more than the {} layers; lower it", model.layers.size())};
  }
  if (pool.exchanges_tokens() && pool.ep == 1) {
    return LayoutProblem{"all_to_all", "needs experts spread over ranks; raise ep, or remove it"};
  }
  const detail::Modality& modality = detail::modality_of(model);
  if (auto problem = modality.layout_problem(pool)) return problem;
  if (model.experts.count == 0) return expert_problem(scenario.placement, 0, pool);
  for (const Experts& experts : modality.experts_by_layer(model)) {
    if (auto problem = expert_problem(scenario.placement, experts.count, pool)) return problem;
  }
  return {};
}

Pool with_defaults(const Scenario& scenario, Pool pool) {
  const PlacementSettings& placement = scenario.placement;
  if (pool.tp == 0 && pool.dp == 0 && pool.ep > 0) pool.dp = pool.ep;
  if (pool.tp == 0) pool.tp = std::max(pool.cp, pool.ep / std::max(1, pool.dp));
  if (pool.dp == 0) pool.dp = std::max(1, pool.ep / pool.tp);
  const bool spread = pool.dp > 1 || pool.exchanges_tokens() || placement.redundant_experts > 0 ||
                      placement.policy != PlacementPolicy::kContiguous || placement.rebalance;
  if (pool.ep == 0) pool.ep = spread && scenario.model.experts.count > 0 ? pool.stage_gpus() : 1;
  pool.pp = std::max(pool.pp, 1);
  detail::fill_engine_defaults(scenario, pool);
  return pool;
}

std::optional<Pool> smallest_layout(const Scenario& scenario, const Pool& settings, double tokens,
                                    int max_gpus) {
  return first_layout(scenario, settings, tokens, max_gpus, false);
}

std::optional<Pool> detail::smallest_launchable_layout(const Scenario& scenario,
                                                       const Pool& settings, double tokens,
                                                       int max_gpus) {
  return first_layout(scenario, settings, tokens, max_gpus, true);
}

std::string layout_text(const Pool& pool) {
  std::string text = fmt::format("tp {}", pool.tp);
  if (pool.cp > 1) text += fmt::format(", cp {}", pool.cp);
  if (pool.dp > 1) text += fmt::format(", dp {}", pool.dp);
  if (pool.ep > 1) text += fmt::format(", ep {}", pool.ep);
  if (pool.pp > 1) text += fmt::format(", pp {}", pool.pp);
  return text;
}

int next_start(int used, int replica_gpus, int node_gpus) {
  const int left = node_gpus - used % node_gpus;
  return left < node_gpus && left < replica_gpus ? used + left : used;
}

int detail::replicas_in(int used, int gpus, int replica_gpus, int node_gpus) {
  int replicas = 0;
  while ((used = next_start(used, replica_gpus, node_gpus) + replica_gpus) <= gpus) ++replicas;
  return replicas;
}

int detail::gpus_after(int used, int replicas, int replica_gpus, int node_gpus) {
  for (int i = 0; i < replicas; ++i)
    used = next_start(used, replica_gpus, node_gpus) + replica_gpus;
  return used;
}

Siting site_replicas(const Scenario& scenario) {
  const Cluster& cluster = scenario.cluster;
  const auto pools = detail::pools_of(scenario.deployment);
  Siting siting{.parts = {scenario.measured_cluster(scenario.deployment.pool)}};
  GpuId end = 0;
  for (const auto& [name, key, role, pool] : pools) {
    if (!pool->node) end = site_pool(*pool, cluster.node.gpus, end, siting.of(role));
  }
  siting.parts[0].nodes = ceil_div(end, cluster.node.gpus);
  end = siting.parts[0].gpus();
  for (const auto& [name, key, role, pool] : pools) {
    if (!pool->node) continue;
    Cluster& own = siting.parts.emplace_back(scenario.measured_cluster(*pool));
    own.nodes = ceil_div(site_pool(*pool, own.node.gpus, 0, siting.of(role)), own.node.gpus);
    for (GpuId& first : siting.of(role)) first += end;
    end += own.gpus();
  }
  return siting;
}

}  // namespace moesim
