// What a fleet costs year by year, and what that is worth today.
#pragma once

#include <vector>

#include "hardware/cost.hpp"
#include "sim/scenario/planning_settings.hpp"

namespace moesim {

// The meaning of each member is beside its key, in cash_flow.cpp.
struct CashYear {
  int year = 1;
  double demand = 1;
  int nodes = 0;
  double capital_usd = 0;
  double running_usd = 0;
  double resale_usd = 0;
  double present_usd = 0;

  double net_usd() const { return capital_usd + running_usd - resale_usd; }
};

struct CashFlow {
  std::vector<CashYear> years;
  double total_usd = 0;
  double present_usd = 0;
  double level_usd_per_hour = 0;
};

void describe(Fields& fields, CashFlow& flow);

namespace detail {

// The hardware of one year, with what it would cost over a whole service life.
struct YearsFleet {
  Cost cost;
  int nodes = 0;
};

// The last may be a part of one.
int years_of_service(const CostSettings& costs);
// As a multiple of today's. The first year is 0.
double demand_in(int year, const PlanningSettings& planning);

// The last of `fleets` stands for all later years. Hardware is paid for as its year begins, and
// running costs in the middle of it. At the end all is sold, at a value that falls in a straight
// line from its price when new to its residual value after a whole service life.
CashFlow cash_flow(const std::vector<YearsFleet>& fleets, const CostSettings& costs,
                   const PlanningSettings& planning);

// Of a bill that grows with the demand, such as an API's.
CashFlow cash_flow_of_usage(double usd_per_hour, const CostSettings& costs,
                            const PlanningSettings& planning);

}  // namespace detail
}  // namespace moesim
