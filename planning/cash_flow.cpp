#include "planning/cash_flow.hpp"

#include <algorithm>
#include <cmath>

namespace moesim {
namespace detail {
namespace {
constexpr double kHoursInAYear = 365 * 24;
}  // namespace

int years_of_service(const CostSettings& costs) {
  return static_cast<int>(std::ceil(costs.life_years));
}

double demand_in(int year, const PlanningSettings& planning) {
  return std::pow(1 + planning.demand_growth_per_year, year);
}

CashFlow cash_flow(const std::vector<YearsFleet>& fleets, const CostSettings& costs,
                   const PlanningSettings& planning) {
  const double life = costs.life_years;
  const auto worth_today = [&](double years) {
    return std::pow(1 + planning.discount_rate, -years);
  };
  CashFlow flow;
  double owned_usd = 0;
  double resale_usd = 0;
  double hours = 0;  // discounted
  for (int year = 0; year < years_of_service(costs); ++year) {
    const auto& [cost, nodes] = fleets[std::min<std::size_t>(year, fleets.size() - 1)];
    const double length = std::min(1.0, life - year);
    const double capital = std::max(0.0, cost.capex_usd - owned_usd);
    const double running = (cost.tco_usd - cost.capex_usd) * length / life;
    const double middle = worth_today(year + length / 2);
    owned_usd += capital;
    resale_usd += capital * std::lerp(planning.residual_value_share, 1.0, year / life);
    hours += length * kHoursInAYear * middle;
    flow.years.push_back({year + 1, demand_in(year, planning), nodes, capital, running, 0,
                          capital * worth_today(year) + running * middle});
  }
  flow.years.back().resale_usd = resale_usd;
  flow.years.back().present_usd -= resale_usd * worth_today(life);
  for (const CashYear& year : flow.years) {
    flow.total_usd += year.net_usd();
    flow.present_usd += year.present_usd;
  }
  flow.level_usd_per_hour = flow.present_usd / hours;
  return flow;
}

CashFlow cash_flow_of_usage(double usd_per_hour, const CostSettings& costs,
                            const PlanningSettings& planning) {
  std::vector<YearsFleet> bills(years_of_service(costs));
  for (int year = 0; year < std::ssize(bills); ++year)
    bills[year].cost.tco_usd =
        usd_per_hour * demand_in(year, planning) * costs.life_years * kHoursInAYear;
  return cash_flow(bills, costs, planning);
}

}  // namespace detail

void describe(Fields& fields, CashYear& year) {
  double net_usd = year.net_usd();
  fields.integer({"year", "From 1"}, year.year);
  fields.number({"demand", "As a multiple of today's"}, year.demand);
  fields.integer({"nodes", "That carry it"}, year.nodes);
  fields.number({"capital_usd", "For hardware, as the year begins"}, year.capital_usd);
  fields.number({"running_usd", "Electricity, space and operations, or rent, or an API's bill"},
                year.running_usd);
  fields.number({"resale_usd", "Received for the hardware, at the end"}, year.resale_usd);
  fields.number({"net_usd", "Capital + running - resale"}, net_usd);
  fields.number({"present_usd", "The same, discounted to today"}, year.present_usd);
}

void describe(Fields& fields, CashFlow& flow) {
  fields.number({"total_usd", "Of all years, less resale"}, flow.total_usd);
  fields.number({"present_usd", "The same, discounted to today"}, flow.present_usd);
  fields.number({"level_usd_per_hour",
                 "The steady payment that has that present cost; plans are ranked by it"},
                flow.level_usd_per_hour);
  fields.list({"years", "Of the service life"}, flow.years);
}

}  // namespace moesim
