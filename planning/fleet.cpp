#include "planning/fleet.hpp"

#include <algorithm>
#include <cmath>

#include "planning/assurance.hpp"
#include "planning/search/space.hpp"
#include "sim/scenario/layout.hpp"

namespace moesim::detail {
namespace {

constexpr double kMostReplicas = 1e5;
constexpr int kBilledPartsOfDay = 12;  // each is two hours: one of rising load, one of falling
// A larger fleet is priced in proportion, as a fabric for it could not be built.
constexpr int kMostPricedNodes = 2048;

// The cluster's, and then those of a pool that has its own.
std::vector<int> nodes_for(const Scenario& scenario, const std::vector<int>& replicas) {
  std::vector<int> nodes{0};
  int shared = 0;
  auto count = replicas.begin();
  for (const auto& listed : pools_of(scenario.deployment)) {
    const Pool& pool = *listed.pool;
    const int node_gpus = scenario.node_of(pool).gpus;
    const int gpus = gpus_after(pool.node ? 0 : shared, *count++, pool.replica_gpus(), node_gpus);
    if (pool.node) {
      nodes.push_back(ceil_div(gpus, node_gpus));
    } else {
      nodes[0] = ceil_div(shared = gpus, node_gpus);
    }
  }
  return nodes;
}

Demand times(Demand demand, double factor) {
  demand.mean *= factor;
  demand.peak *= factor;
  return demand;
}

}  // namespace

std::vector<int> replicas_for(const Scenario& resolved, double load, double peak) {
  constexpr double kRounding = 1e-9;
  std::vector<int> replicas;
  for (const auto& listed : pools_of(resolved.deployment)) {
    const Pool& pool = *listed.pool;
    const double serving =
        std::clamp(std::ceil(pool.replicas * peak / load - kRounding), 1.0, kMostReplicas);
    replicas.push_back(static_cast<int>(serving) +
                       spare_replicas(resolved, pool.replica_gpus(), resolved.node_of(pool)));
  }
  return replicas;
}

bool carries_as_it_stands(const Scenario& resolved, double load, double peak) {
  if (!resolved.planning || !resolved.planning->survive_node_failure) return peak <= load;
  return std::ranges::equal(
      replicas_for(resolved, load, peak), pools_of(resolved.deployment),
      [](int needed, const auto& listed) { return needed <= listed.pool->replicas; });
}

Scenario with_replicas(Scenario resolved, const std::vector<int>& replicas) {
  resolved.cluster.nodes = std::max(resolved.cluster.nodes, nodes_for(resolved, replicas)[0]);
  auto count = replicas.begin();
  for (const auto& listed : pools_of(resolved.deployment)) listed.pool->replicas = *count++;
  return resolved;
}

bool Scalable::stands(const Demand& demand) const {
  return !demand.stated() || carries_as_it_stands(plan.scenario, load, demand.peak);
}

YearsFleet Scalable::fleet_for(const Demand& demand, double output_tokens_per_s) const {
  // What was simulated at the peak is the better guide to other sizes.
  const Scenario* model = &plan.scenario;
  double carried = load;
  Purchase bought = purchase;
  double copies = 1;
  if (!stands(demand)) {
    if (plan.at_demand && plan.at_demand->grown) {
      model = &plan.at_demand->grown->scenario;
      carried = plan.at_demand->grown->load * (load / plan.max_load.value);
    }
    const std::vector<int> nodes = nodes_for(*model, replicas_for(*model, carried, demand.peak));
    copies = std::max(1.0, 1.0 * nodes[0] / kMostPricedNodes);
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      HardwareUse& use = bought.hardware[i];
      use.cluster.nodes =
          std::max(use.cluster.nodes, static_cast<int>(std::lround(nodes[i] / copies)));
      use.gpus = use.cluster.gpus();
    }
  }
  const int nodes = static_cast<int>(std::lround(bought.nodes() * copies));
  // Rent is saved only by releasing whole nodes and whole replicas. A deployment with a prefill
  // pool is released as one unit.
  if (bought.rented() && model->planning && model->planning->release_idle_nodes &&
      demand.stated() && !hands_on_kv(model->deployment)) {
    double paid = 0;
    for (const double part : demand.day(kBilledPartsOfDay))
      paid += std::min(nodes, nodes_for(*model, replicas_for(*model, carried, part))[0]);
    copies *= paid / kBilledPartsOfDay / nodes;
  }
  return {bought.cost(output_tokens_per_s, copies), nodes};
}

CashFlow Scalable::cash_flow_for(const Demand& demand) const {
  const PlanningSettings planning = planning_of(plan.scenario);
  std::vector<YearsFleet> fleets{fleet_for(demand)};
  for (int year = 1;
       planning.demand_growth_per_year != 0 && year < years_of_service(purchase.settings); ++year) {
    const YearsFleet needed = fleet_for(times(demand, demand_in(year, planning)));
    // What is owned is kept.
    fleets.push_back(purchase.rented() || needed.nodes > fleets.back().nodes ? needed
                                                                             : fleets.back());
  }
  return cash_flow(fleets, purchase.settings, planning);
}

}  // namespace moesim::detail
