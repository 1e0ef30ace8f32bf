#include "planning/search/cluster_options.hpp"

#include <algorithm>
#include <utility>

#include "planning/money.hpp"

namespace moesim::detail {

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

}  // namespace moesim::detail
