// The hardware that a plan needs for a demand: its own, or more replicas of each pool on more
// nodes. This is arithmetic on its highest load; growth.hpp checks the result by simulation.
#pragma once

#include "planning/assessment.hpp"

namespace moesim::detail {

// Of each of pools_of(), spares included, if the scenario's own carry `load`. At least one.
std::vector<int> replicas_for(const Scenario& resolved, double load, double peak);
bool carries_as_it_stands(const Scenario& resolved, double load, double peak);
// On as many nodes as they take, and no fewer than it has.
Scenario with_replicas(Scenario resolved, const std::vector<int>& replicas);

// A plan whose prices and highest load may be other than assessed, to see what that changes.
struct Scalable {
  const Assessment& plan;
  const Purchase& purchase;
  double load;

  bool stands(const Demand& demand) const;
  YearsFleet fleet_for(const Demand& demand, double output_tokens_per_s = 0) const;
  // As the demand grows.
  CashFlow cash_flow_for(const Demand& demand) const;
};

}  // namespace moesim::detail
