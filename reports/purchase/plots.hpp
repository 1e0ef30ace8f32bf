// The charts of compare and plan.
#pragma once

#include <span>

#include "planning/cheapest.hpp"
#include "reports/html/charts.hpp"

namespace moesim::detail {

Bars total_cost_bars(std::span<const Assessment> plans);
Bars cost_item_bars(std::span<const Assessment> plans);
Bars load_bars(std::span<const Assessment> plans, const Demand& demand);
Bars time_bars(std::span<const Assessment> plans);
Plot traffic_plot(std::span<const Assessment> plans, const Demand& demand);

Bars alternative_bars(const Cheapest& cheapest);
Plot speed_plot(const Cheapest& cheapest);

}  // namespace moesim::detail
