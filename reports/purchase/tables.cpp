#include "reports/purchase/tables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "planning/search/space.hpp"
#include "reports/purchase/advice.hpp"
#include "reports/wording.hpp"

namespace moesim {
namespace {

std::string counted_name(const Assessment& plan) {
  return plan.at_demand && plan.at_demand->copies > 1
             ? fmt::format("{} x {}", plan.at_demand->copies, plan.name)
             : plan.name;
}

std::vector<Cell> excuse(const Assessment& plan) {
  if (plan.runs())
    return {plan.name,
            {"misses the SLO at any load: " + missed_text(plan.service.missed), Tone::kBad}};
  const bool misfit = plan.problem.find("does not fit in memory") != std::string::npos;
  return {plan.name, {misfit ? "cannot hold the model" : "cannot run", Tone::kBad}};
}

std::string bracket_text(const Bracket& bracket, std::string (*text)(double)) {
  return fmt::format("{} ({}-{})", text(bracket.value), text(bracket.low),
                     std::isfinite(bracket.high) ? text(bracket.high) : "");
}

}  // namespace

Table demand_table(std::span<const Assessment> plans, const Demand& demand) {
  Table table{
      {"Plan", "Carries it", "Utilisation", "An hour", "1M tokens out", "TTFT P95", "TPOT P95"}};
  for (const Assessment& plan : plans) {
    if (!plan.at_demand) {
      table.rows.push_back(excuse(plan));
      continue;
    }
    const DemandCost& priced = *plan.at_demand;
    Cell carries{"yes", Tone::kGood};
    if (plan.thin_margin(demand)) carries = {"likely", Tone::kDoubtful};
    if (priced.copies > 1) carries = {fmt::format("takes {}", priced.copies), Tone::kBad};
    if (!plan.broken_limits.empty()) carries = {"not in limits", Tone::kBad};
    if (!plan.launch.possible) carries = {"would not start", Tone::kBad};
    const auto latency = [&](const Summary& ms) {
      return priced.copies == 1 ? time_text(ms.p95) : "-";
    };
    table.rows.push_back(
        {plan.name, carries, fmt::format("{:.0f}%", 100 * priced.utilisation),
         dollars(priced.cost.usd_per_hour), dollars(priced.cost.usd_per_million_output_tokens),
         latency(priced.peak.latency_ms.ttft), latency(priced.peak.latency_ms.tpot)});
  }
  return table;
}

Table highest_load_table(std::span<const Assessment> plans, const Demand& demand) {
  Table table{{"Plan", demand.kind == Demand::Kind::kClients ? "Clients" : "Requests/s", "Tokens/s",
               "TTFT P95", "TPOT P95", "Reply P95", "Drops", "1M tokens out"}};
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
  Table table{
      {"Plan", "GPUs", "Capital", "TCO", "Years", "Mean kW", "Rated kW", "Fabric GB/s per $1M"}};
  for (const Assessment& plan : plans) {
    if (!plan.runs()) continue;
    const Cost& cost = plan.deciding_cost();
    const auto power = [&](double kw) { return plan.purchase.rented() ? "-" : figure(kw); };
    table.rows.push_back(
        {counted_name(plan),
         figure(1.0 * plan.purchase.gpus() * (plan.at_demand ? plan.at_demand->copies : 1)),
         plan.purchase.rented() ? "rented" : dollars(cost.capex_usd), dollars(cost.tco_usd),
         figure(plan.purchase.settings.life_years), power(cost.power_kw), power(cost.rated_kw),
         plan.purchase.nodes() > 1 ? figure(plan.fabric_gb_per_s_per_million_usd) : "-"});
  }
  return table;
}

std::vector<BarSeries> cost_items(std::span<const Assessment> plans) {
  std::vector<BarSeries> items{{"Servers", {}},     {"Fabric", {}},     {"Storage", {}},
                               {"Electricity", {}}, {"Colocation", {}}, {"Operations", {}},
                               {"Rent", {}}};
  for (const Assessment& plan : plans) {
    if (!plan.runs()) continue;
    const CostItems& usd = plan.deciding_cost().items_usd;
    auto item = items.begin();
    for (const double amount : {usd.servers, usd.nics + usd.switches + usd.cables, usd.storage,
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
  Table table{{"Hardware", "An hour", "User tokens/s", "Margin", "Layout"}};
  for (const Contender& each : contenders) {
    table.rows.push_back({hardware_text(each.scenario), dollars(each.cost.usd_per_hour),

                          figure(each.tokens_per_s_per_user),
                          each.safe ? Cell{"safe", Tone::kGood} : Cell{"thin", Tone::kDoubtful},
                          full_layout_text(each.scenario)});
  }
  return table;
}

std::string interval_note(std::span<const Assessment> plans) {
  double error = 0;
  double spread = 0;
  int seeds = 0;
  for (const Assessment& plan : plans) {
    if (!plan.meets_slo) continue;
    error = std::max(error, plan.profile_error);
    spread = std::max(spread, plan.seed_loads.high / plan.seed_loads.value -
                                  plan.seed_loads.low / plan.seed_loads.value);
    seeds = std::max(seeds, planning_of(plan.scenario).seeds);
  }
  if (seeds == 0) return {};
  return fmt::format(
      "All figures are simulated. In brackets: the range over {} seeds (up to {:.0f}% wide), "
      "widened by "
      "GPUs that are slower or faster by their 80% interval (up to {:.0f}%).",
      seeds, 100 * spread, 100 * error);
}

}  // namespace moesim
