// Prices a plan at the workload's own demand: grown if need be, over the day and over the years.
#pragma once

#include "planning/assessment.hpp"

namespace moesim::detail {

Service service_of(const Demand& demand, const Trial& trial);

// Fills in the plan's `at_demand`, from its highest load.
void price_demand(Trials& trials, const Known& known, Assessment& plan);

// The plan's cash flows, owned or rented as it is and in the other ways, if it can rely on `load`.
void price_years(const Assessment& plan, double load, const Demand& demand, DemandCost& priced);

// The least with which arithmetic lets it carry the peak as it stands.
double load_to_stand(const Scenario& resolved, double peak);

}  // namespace moesim::detail
