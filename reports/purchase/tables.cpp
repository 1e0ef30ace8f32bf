#include "reports/purchase/tables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "planning/search/space.hpp"
#include "reports/purchase/phrases.hpp"
#include "reports/wording.hpp"

namespace moesim {
namespace {

std::string counted_name(const Assessment& plan) {
  return plan.at_demand && plan.at_demand->grown ? plan.name + ", grown" : plan.name;
}

Purchase deciding_purchase(const Assessment& plan) {
  return plan.at_demand && plan.at_demand->grown ? purchase_of(plan.at_demand->grown->scenario)
                                                 : plan.purchase;
}

std::vector<Cell> excuse(const Assessment& plan) {
  if (plan.runs())
    return {plan.name,
            {"misses the SLO at any load: " + missed_text(plan.service.missed), Tone::kBad}};
  const bool misfit = plan.problem.find("does not fit in memory") != std::string::npos;
  return {plan.name, {misfit ? "cannot hold the model" : "cannot run", Tone::kBad}};
}

Cell chance_cell(double at_least) {
  if (at_least <= 0) return {"<50%", Tone::kBad};
  return {fmt::format("{:.3g}%+", 100 * at_least),
          at_least >= kSafeChance ? Tone::kGood : Tone::kDoubtful};
}

std::string bracket_text(const Bracket& bracket, std::string (*text)(double)) {
  return fmt::format("{} ({}-{})", text(bracket.value), text(bracket.low),
                     std::isfinite(bracket.high) ? text(bracket.high) : "");
}

}  // namespace

Table demand_table(std::span<const Assessment> plans, const Demand& demand) {
  Table table{{"Plan", "Carries it", "Chance", "Utilisation", "An hour", "1M tokens out",
               "TTFT P95", "TPOT P95"}};
  for (const Assessment& plan : plans) {
    if (!plan.at_demand) {
      table.rows.push_back(excuse(plan));
      continue;
    }
    const DemandCost& priced = *plan.at_demand;
    Cell carries{"yes", Tone::kGood};
    if (plan.thin_margin(demand)) carries = {"likely", Tone::kDoubtful};
    if (priced.grown)
      carries = {fmt::format("takes {} nodes", deciding_purchase(plan).nodes()), Tone::kBad};
    if (!plan.broken_limits.empty()) carries = {"not in limits", Tone::kBad};
    if (!plan.launch.possible) carries = {"would not start", Tone::kBad};
    const auto latency = [&](const Summary& ms) { return priced.grown ? "-" : time_text(ms.p95); };
    table.rows.push_back(
        {plan.name, carries, priced.chance ? chance_cell(*priced.chance) : "-",
         fmt::format("{:.0f}%", 100 * priced.utilisation), dollars(priced.cost.usd_per_hour),
         dollars(priced.cost.usd_per_million_output_tokens), latency(priced.peak.latency_ms.ttft),
         latency(priced.peak.latency_ms.tpot)});
  }
  return table;
}

Table highest_load_table(std::span<const Assessment> plans, const Demand& demand) {
  std::string unit(demand.unit());
  unit[0] = static_cast<char>(std::toupper(unit[0]));
  Table table{
      {"Plan", unit, "Tokens/s", "TTFT P95", "TPOT P95", "Reply P95", "Drops", "1M tokens out"}};
  for (const Assessment& plan : plans) {
    const Service& service = plan.service;
    if (!plan.meets_slo) {
      table.rows.push_back(excuse(plan));
      continue;
    }
    table.rows.push_back(
        {plan.name, bracket_text(plan.max_load, figure), figure(service.tokens.output_per_s),
         time_text(service.latency_ms.ttft.p95), time_text(service.latency_ms.tpot.p95),
         time_text(service.latency_ms.e2e.p95), percent(service.drop_rate),
         bracket_text(plan.usd_per_million_output_tokens, dollars)});
  }
  return table;
}

Table capital_table(std::span<const Assessment> plans) {
  const bool by_years = std::ranges::any_of(plans, [](const Assessment& plan) {
    return detail::counts_years(planning_of(plan.scenario));
  });
  Table table{{"Plan", "GPUs", "Capital", "TCO", "Years", "Rated kW"}};
  if (by_years) table.header.emplace_back("Present cost");
  for (const Assessment& plan : plans) {
    if (!plan.runs()) continue;
    const Cost& cost = plan.deciding_cost();
    const bool rented = plan.purchase.rented();
    table.rows.push_back({counted_name(plan), figure(deciding_purchase(plan).gpus()),
                          rented ? "rented" : dollars(cost.capex_usd), dollars(cost.tco_usd),
                          figure(plan.purchase.settings.life_years),
                          rented ? "-" : figure(cost.rated_kw)});
    if (by_years)
      table.rows.back().emplace_back(plan.at_demand ? dollars(plan.at_demand->cash_flow.present_usd)
                                                    : "-");
  }
  return table;
}

std::vector<BarSeries> cost_items(std::span<const Assessment> plans) {
  std::vector<BarSeries> items{{"Servers", {}},    {"Fabric", {}},      {"Storage", {}},
                               {"KV storage", {}}, {"Electricity", {}}, {"Colocation", {}},
                               {"Operations", {}}, {"Rent", {}}};
  for (const Assessment& plan : plans) {
    if (!plan.runs()) continue;
    const CostItems& usd = plan.deciding_cost().items_usd;
    auto item = items.begin();
    for (const double amount :
         {usd.servers, usd.nics + usd.switches + usd.cables, usd.storage, usd.kv_storage,
          usd.electricity, usd.colocation, usd.operations, usd.rent}) {
      (item++)->values.push_back(amount);
    }
  }
  std::erase_if(items, [](const BarSeries& item) {
    return std::ranges::count(item.values, 0.0) == std::ssize(item.values);
  });
  return items;
}

Table cost_item_table(std::span<const Assessment> plans) {
  Table table{{"Plan"}};
  for (const Assessment& plan : plans) {
    if (plan.runs()) table.rows.push_back({counted_name(plan)});
  }
  for (const BarSeries& item : cost_items(plans)) {
    table.header.push_back(item.name);
    for (std::size_t i = 0; i < table.rows.size(); ++i)
      table.rows[i].emplace_back(item.values[i] > 0 ? dollars(item.values[i]) : "-");
  }
  return table;
}

Table contender_table(const std::vector<Contender>& contenders) {
  Table table{{"Hardware", "An hour", "User tokens/s", "Chance", "Layout"}};
  for (const Contender& each : contenders) {
    table.rows.push_back({hardware_text(each.scenario), dollars(each.cost.usd_per_hour),
                          figure(each.tokens_per_s_per_user), chance_cell(each.confidence),
                          full_layout_text(each.scenario)});
  }
  return table;
}

Table detail::alternatives_table(const Cheapest& cheapest) {
  Table table{
      {"Choice", "Hardware", "Network", "Up front", "Total cost", "Chance", "User tokens/s"}};
  for (const auto& [why, each] : alternatives_of(cheapest)) {
    const bool wired = purchase_of(each->scenario).nodes() > 1;
    table.rows.push_back(
        {why, nodes_text(each->scenario),
         wired ? figure(each->scenario.cluster.fabric.gbit_per_s) + " Gb/s" : "-",
         each->cost.capex_usd > 0 ? dollars(each->cost.capex_usd) : "-",
         table.rows.empty()
             ? "-"
             : fmt::format("{:+.0f}%", 100 * (each->cash_flow.present_usd /
                                                  cheapest.by_node[0].cash_flow.present_usd -
                                              1)),
         chance_cell(each->confidence), figure(each->tokens_per_s_per_user)});
  }
  return table;
}

std::vector<std::pair<std::string, const Contender*>> detail::alternatives_of(
    const Cheapest& cheapest) {
  std::vector<std::pair<std::string, const Contender*>> all;
  for (const Contender& each : cheapest.by_node)
    all.emplace_back(all.empty() ? "cheapest" : fmt::format("runner-up {}", all.size()), &each);
  if (cheapest.unrounded) all.emplace_back("unrounded", &*cheapest.unrounded);
  for (std::size_t i = 0; i < cheapest.surer.size(); ++i)
    all.emplace_back(fmt::format("surer {}", i + 1), &cheapest.surer[i]);
  for (std::size_t i = 1, place = 1; i < cheapest.frontier.size(); ++i) {
    const Contender& faster = cheapest.frontier[i];
    const auto listed = [&](const auto& other) {
      return other.second->tokens_per_s_per_user == faster.tokens_per_s_per_user;
    };
    if (std::ranges::none_of(all, listed))
      all.emplace_back(fmt::format("faster {}", place++), &faster);
  }
  return all;
}

Table detail::cash_flow_table(const DemandCost& priced, bool discounted) {
  const auto amount = [](double usd) { return usd == 0 ? "-" : dollars(usd); };
  Table table{{"Year", "Demand", "Nodes", "Hardware", "Running", "Resale", "Net"}};
  if (discounted) table.header.emplace_back("Today's money");
  if (priced.if_rented) table.header.emplace_back("If rented");
  if (priced.from_api) table.header.emplace_back("From the API");
  for (std::size_t i = 0; i < priced.cash_flow.years.size(); ++i) {
    const CashYear& year = priced.cash_flow.years[i];
    std::vector<Cell>& row = table.rows.emplace_back(
        std::vector<Cell>{std::to_string(year.year), percent(year.demand), figure(year.nodes),
                          amount(year.capital_usd), amount(year.running_usd),
                          amount(year.resale_usd), dollars(year.net_usd())});
    if (discounted) row.emplace_back(dollars(year.present_usd));
    for (const auto* other : {&priced.if_rented, &priced.from_api}) {
      if (const std::optional<CashFlow>& flow = *other)
        row.emplace_back(dollars(flow->years[i].net_usd()));
    }
  }
  std::vector<Cell>& total = table.rows.emplace_back(
      std::vector<Cell>{"All", "", "", "", "", "", dollars(priced.cash_flow.total_usd)});
  if (discounted) total.emplace_back(dollars(priced.cash_flow.present_usd));
  for (const auto* other : {&priced.if_rented, &priced.from_api}) {
    if (const std::optional<CashFlow>& flow = *other) total.emplace_back(dollars(flow->total_usd));
  }
  return table;
}

Table detail::token_cost_table(std::span<const Assessment> plans) {
  Table table{{"For a million tokens", "Input", "Cached input", "Output"}};
  const auto price = [](std::optional<double> usd) { return usd ? dollars(*usd) : "-"; };
  std::optional<PlanningSettings> api;
  for (const Assessment& plan : plans) {
    if (!plan.at_demand) continue;
    const TokenCosts& costs = plan.at_demand->token_costs;
    table.rows.push_back({counted_name(plan), dollars(costs.input_usd), price(costs.cached_usd),
                          dollars(costs.output_usd)});
    if (!api && plan.at_demand->from_api) api = planning_of(plan.scenario);
  }
  if (api) {
    table.rows.push_back({"the API", price(api->api_usd_per_million_input_tokens),
                          price(api->api_usd_per_million_cached_tokens),
                          price(api->api_usd_per_million_output_tokens)});
  }
  return table;
}

std::string interval_note(std::span<const Assessment> plans) {
  double error = 0;
  int seeds = 0;
  for (const Assessment& plan : plans) {
    if (!plan.meets_slo) continue;
    error = std::max(error, plan.profile_error);
    seeds = std::max(seeds, planning_of(plan.scenario).seeds);
  }
  if (seeds == 0) return {};
  return fmt::format(
      "All figures are simulated. In brackets: the range over {} seeds, widened by GPUs that are "
      "slower or faster by their 80% interval (up to {:.0f}%).",
      seeds, 100 * error);
}

}  // namespace moesim
