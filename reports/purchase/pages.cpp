#include "reports/purchase/pages.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "planning/search/space.hpp"
#include "reports/launch_report.hpp"
#include "reports/purchase/phrases.hpp"
#include "reports/purchase/plots.hpp"
#include "reports/purchase/sizing_advice.hpp"
#include "reports/purchase/tables.hpp"
#include "reports/wording.hpp"

namespace moesim {
namespace {

using Assessments = std::span<const Assessment>;

void add_plan_figures(Page& page, const Assessment& plan, const CheapestWay& way) {
  const Cost& cost = plan.deciding_cost();
  const std::string years =
      fmt::format("over {} years{}", figure(plan.purchase.settings.life_years),
                  planning_of(plan.scenario).discount_rate > 0 ? ", in today's money" : "");
  std::vector<KeyFigure> figures;
  if (way.beats_favourite)
    figures.push_back(
        {way.way == Way::kApi ? "The API" : "Renting", dollars(way.cash_flow.present_usd), years});
  figures.push_back({way.beats_favourite ? plan.name : "Total cost",
                     dollars(plan.at_demand ? plan.at_demand->cash_flow.present_usd : cost.tco_usd),
                     years});
  if (!plan.purchase.rented())
    figures.push_back({way.beats_favourite ? "Its price" : "Up front", dollars(cost.capex_usd),
                       fmt::format("and {} kW of power", figure(cost.rated_kw))});
  if (plan.at_demand && plan.at_demand->chance) {
    const double chance = *plan.at_demand->chance;
    figures.push_back({"Chance of meeting the SLO", percent(chance > 0 ? chance : 0.5),
                       chance > 0 ? "or better" : "or worse"});
  }
  if (!way.beats_favourite)
    figures.push_back({"A million output tokens", dollars(cost.usd_per_million_output_tokens),
                       "with their input"});
  page.key_figures(figures);
}

void add_money(Page& page, Assessments plans, const Assessment* chosen, const Demand& demand) {
  if (chosen != nullptr && chosen->at_demand) {
    page.section("Cash flow of " + chosen->name);
    page.table(detail::cash_flow_table(*chosen->at_demand,
                                       planning_of(chosen->scenario).discount_rate > 0));
  }
  if (std::ranges::none_of(plans, &Assessment::runs)) return;
  page.section("What it pays for");
  if (plans.size() > 1) page.table(capital_table(plans));
  page.chart(detail::cost_item_bars(plans));
  const Table tokens = detail::token_cost_table(plans);
  if (tokens.rows.empty()) return;
  page.chart(detail::traffic_plot(plans, demand));
  page.table(tokens);
}

void add_loads(Page& page, Assessments plans, const Demand& demand) {
  if (demand.stated()) {
    page.section("At the demand, with latencies at its peak");
    page.table(demand_table(plans, demand));
  }
  page.section("At the highest load within the SLO");
  page.table(highest_load_table(plans, demand));
  if (std::ranges::none_of(plans, &Assessment::meets_slo)) return;
  page.paragraph(interval_note(plans) +
                 " TTFT is the time to the first token, and TPOT that for each further one.");
  page.chart(detail::load_bars(plans, demand));
  page.chart(detail::time_bars(plans));
}

void add_plan_notes(Page& page, const Assessment& plan) {
  page.section(plan_heading(plan));
  if (!plan.runs()) return page.code(plan.problem);
  std::vector<std::string> notes{
      fmt::format("{}: {}.", plan.layout_searched ? "Best layout" : "Layout",
                  full_layout_text(plan.scenario)),
      fmt::format("Bottleneck: {}.", bottleneck_text(plan.bottleneck))};
  if (!plan.launch.possible)
    notes.push_back(fmt::format("It would not start: {}.", plan.launch.reasons[0]));
  if (plan.at_demand && plan.at_demand->grown)
    notes.push_back(fmt::format("Grown: {}.", full_layout_text(plan.at_demand->grown->scenario)));
  if (plan.break_even)
    notes.push_back(fmt::format("{}", fmt::join(break_even_sentences(plan), " ")));
  page.list(notes);
  page.folded("The scenario", to_json_text(plan.scenario));
}

void add_alternatives(Page& page, const Cheapest& cheapest) {
  const Table table = detail::alternatives_table(cheapest);
  if (table.rows.size() < 2) return;
  page.section("The alternatives");
  page.table(table);
  page.paragraph(
      "Total costs are set against the cheapest, all with every GPU busy. Chance is that of "
      "meeting the SLO, and the "
      "last column is how fast one user's reply is written.");
  page.chart(detail::alternative_bars(cheapest));
  page.chart(detail::speed_plot(cheapest));
}

void add_other_layouts(Page& page, const Cheapest& cheapest) {
  std::vector<std::string> layouts;
  for (const auto& [why, each] : detail::alternatives_of(cheapest))
    layouts.push_back(fmt::format("{}: {} as {}.", why, hardware_text(each->scenario),
                                  full_layout_text(each->scenario)));
  if (layouts.size() < 2) return;
  page.section("The alternatives' layouts");
  page.list({layouts.begin() + 1, layouts.end()});
}

}  // namespace

std::string comparison_page(const Comparison& comparison) {
  const Demand& demand = comparison.demand;
  const std::vector<Assessment>& plans = comparison.plans;
  const std::optional<std::size_t> favourite = comparison.decision.favourite;
  Page page("Purchase plans compared", task_text(demand, plans[0].scenario.slo));
  const Advice advice = advise(comparison);
  page.verdict(advice.verdict, advice.tone, advice.reasons);
  if (favourite) {
    const CheapestWay way = cheapest_way(plans, *favourite);
    if (comparison.decision.winner() || way.beats_favourite)
      add_plan_figures(page, plans[*favourite], way);
  }
  if (const Bars totals = detail::total_cost_bars(plans); totals.labels.size() > 1)
    page.chart(totals);
  if (const auto flips = flip_sentences(comparison); !flips.empty()) {
    page.section("What would change the choice");
    page.list(flips);
  }
  add_money(page, plans, favourite ? &plans[*favourite] : nullptr, demand);
  page.part("For engineers");
  if (!advice.details.empty()) page.list(advice.details);
  add_loads(page, plans, demand);
  for (const Assessment& plan : plans) add_plan_notes(page, plan);
  page.warnings(comparison.warnings);
  return page.html();
}

std::string cheapest_page(const Cheapest& cheapest) {
  Page page("The cheapest deployment", task_text(cheapest.demand, cheapest.slo));
  Advice advice = advise(cheapest);
  page.verdict(advice.verdict, advice.tone, advice.reasons);
  if (cheapest.best) {
    add_plan_figures(page, *cheapest.best, cheapest.way);
    if (cheapest.elastic) {
      page.section("How much to own");
      page.table(detail::mix_table(*cheapest.elastic));
    }
    if (cheapest.by_host_memory.size() > 1) {
      page.section("Host memory for KV");
      page.table(detail::host_memory_table(cheapest));
    }
    add_alternatives(page, cheapest);
    add_money(page, {&*cheapest.best, 1}, &*cheapest.best, cheapest.demand);
    advice.details.push_back(
        fmt::format("{}", fmt::join(break_even_sentences(*cheapest.best), " ")));
  }
  page.part("For engineers");
  page.list(advice.details);
  if (cheapest.best) {
    page.folded("The scenario", to_json_text(cheapest.best->scenario));
    add_loads(page, {&*cheapest.best, 1}, cheapest.demand);
    add_other_layouts(page, cheapest);
  }
  if (!cheapest.launches.empty()) {
    page.section("Launch");
    page.code(detail::launch_text(cheapest.launches));
  }
  page.section("The search");
  page.paragraph(search_sentence(cheapest));
  page.warnings(cheapest.warnings);
  return page.html();
}

}  // namespace moesim
