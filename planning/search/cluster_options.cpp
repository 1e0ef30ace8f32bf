#include "planning/search/cluster_options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "planning/money.hpp"

namespace moesim {
namespace {

// Those with a kernel profile of their own and a published price.
constexpr std::array kUsualNodes{"hgx-a100", "hgx-h100", "hgx-h200", "hgx-b200"};
constexpr std::array kUsualFabrics{"ib-hdr", "ib-ndr"};

std::vector<NodeOffer> nodes_on_offer(const Scenario& scenario) {
  std::vector<NodeOffer> offers = planning_of(scenario).nodes;
  if (!offers.empty()) return offers;
  offers.push_back({scenario.cluster.node});
  if (scenario.cost.rent_usd_per_gpu_hour) return offers;  // the rent of other GPUs is unknown
  for (const char* name : kUsualNodes) {
    if (scenario.cluster.node.name != name) offers.push_back({node_catalog().load<Node>(name)});
  }
  return offers;
}

std::vector<Fabric> fabrics_on_offer(const Scenario& scenario) {
  std::vector<Fabric> fabrics;
  for (const FabricOffer& offer : planning_of(scenario).fabrics) fabrics.push_back(offer.fabric);
  if (!fabrics.empty()) return fabrics;
  fabrics.push_back(scenario.cluster.fabric);
  if (scenario.cost.rent_usd_per_gpu_hour) return fabrics;
  for (const char* name : kUsualFabrics) {
    if (scenario.cluster.fabric.name != name)
      fabrics.push_back(fabric_catalog().load<Fabric>(name));
  }
  return fabrics;
}

}  // namespace

std::vector<Scenario> scenarios_on_offer(const Scenario& scenario) {
  std::vector<Scenario> scenarios;
  for (const NodeOffer& offer : nodes_on_offer(scenario)) {
    Scenario& added = scenarios.emplace_back(scenario);
    added.name.clear();
    added.cluster.node = offer.node;
    if (offer.rent_usd_per_gpu_hour) added.cost.rent_usd_per_gpu_hour = offer.rent_usd_per_gpu_hour;
    scenario.require(
        added.cost.rent_usd_per_gpu_hour || offer.node.price.usd > 0,
        planning_of(scenario).nodes.empty() ? "cluster.node" : "planning.nodes",
        fmt::format(
            "the node {} has no price, so it would always be the cheapest; give it a \"price\"",
            offer.node.name));
    Pool& pool = added.deployment.pool;
    pool.replicas = pool.tp = pool.dp = pool.ep = pool.pp = 0;
    added.deployment.prefill.reset();
    if (offer.node.gpu.name == scenario.cluster.node.gpu.name) continue;
    pool.profile.reset();  // these two were given for the cluster's GPU
    if (added.planning) added.planning->rent_usd_per_gpu_hour.reset();
  }
  return scenarios;
}

namespace detail {

ClusterOptions::ClusterOptions(const Scenario& scenario, const Demand& demand) {
  const PlanningSettings planning = planning_of(scenario);
  for (const Fabric& fabric : fabrics_on_offer(scenario)) {
    Scenario wired = scenario;
    wired.cluster.fabric = fabric;
    LayoutSpace& space = spaces_.emplace_back(wired, demand, LayoutSpace::Precisions::kSearched);
    const int fewest = spaces_.size() == 1 ? 1 : 2;  // a single node has no fabric
    for (int nodes = fewest; nodes * scenario.cluster.node.gpus <= planning.max_gpus; ++nodes) {
      wired.cluster.nodes = nodes;
      const Cost cost = purchase_of(wired).cost();
      if (broken_limits(planning, cost).empty()) {
        options_.push_back({&space, nodes, cost.tco_usd});
      } else {
        ++over_limits_;
      }
    }
  }
  std::ranges::stable_sort(options_, {}, &Option::tco_usd);
}

void ClusterOptions::open(Option& option, CandidateQueue& queue) {
  if (std::exchange(option.opened, true)) return;
  const LayoutSpace::Listing listing = option.space->list(option.nodes);
  misfits_ += listing.misfits;
  unlaunchable_ += listing.unlaunchable;
  if (refusal_.empty()) refusal_ = listing.refusal;
  for (const Candidate& candidate : listing.candidates) {
    if (option.space->nodes_in_use(candidate) == option.nodes)
      queue.add({option.space, candidate, option.tco_usd});
  }
}

}  // namespace detail
}  // namespace moesim
