#pragma once

#include <span>

#include "planning/cheapest.hpp"
#include "reports/html/page.hpp"

namespace moesim {

// The tables of compare and plan, the same in a terminal and on a page. Each has a row for a plan.

Table demand_table(std::span<const Assessment> plans, const Demand& demand);
Table highest_load_table(std::span<const Assessment> plans, const Demand& demand);
Table capital_table(std::span<const Assessment> plans);
Table cost_item_table(std::span<const Assessment> plans);
Table contender_table(const std::vector<Contender>& contenders);

namespace detail {
// The winner and all that is set beside it, each once, under the name of its file.
std::vector<std::pair<std::string, const Contender*>> alternatives_of(const Cheapest& cheapest);
Table alternatives_table(const Cheapest& cheapest);
Table cash_flow_table(const DemandCost& priced, bool discounted);
Table token_cost_table(std::span<const Assessment> plans);
}  // namespace detail

// What the intervals of the highest load are made of.
std::string interval_note(std::span<const Assessment> plans);

// The items that any plan pays for, with each plan's dollars over its life: at the demand, if there
// is one.
std::vector<BarSeries> cost_items(std::span<const Assessment> plans);

}  // namespace moesim
