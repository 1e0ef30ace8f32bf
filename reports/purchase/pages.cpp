#include "reports/purchase/pages.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "reports/launch_report.hpp"
#include "reports/purchase/advice.hpp"
#include "reports/purchase/tables.hpp"
#include "reports/wording.hpp"

namespace moesim {
namespace {

using Plans = std::span<const Assessment>;

void add_plan_figures(Page& page, const Assessment& plan, const Demand& demand) {
  const Cost& cost = plan.deciding_cost();
  page.key_figures(
      {{"Up front", dollars(cost.capex_usd), plan.purchase.rented() ? "rented" : plan.name},
       {"Total cost", dollars(cost.tco_usd),
        fmt::format("over {} years", figure(plan.purchase.settings.life_years))},
       {"A million output tokens", dollars(cost.usd_per_million_output_tokens),
        dollars(cost.usd_per_hour) + " an hour"},
       {fmt::format("Highest load, {}", demand.unit()), figure(plan.max_load.value),
        fmt::format("{} to {}", figure(plan.max_load.low), figure(plan.max_load.high))},
       {"Rated power", plan.purchase.rented() ? "-" : figure(cost.rated_kw) + " kW",
        plan.purchase.rented() ? "the provider's" : "before cooling"}});
}

Bars load_bars(Plans plans, const Demand& demand) {
  Bars bars{"Highest load within the SLO",
            {fmt::format("Load, {}", demand.unit())},
            {},
            {{"at least", {}}, {"as simulated", {}}, {"at best", {}}}};
  for (const Assessment& plan : plans) {
    const Bracket& load = plan.max_load;
    bars.labels.push_back(plan.name);
    bars.series[0].values.push_back(load.low);
    bars.series[1].values.push_back(load.value - load.low);
    bars.series[2].values.push_back(load.high - load.value);
  }

  if (!demand.stated()) return bars;
  bars.marks.push_back({"", demand.peak});
  bars.note =
      fmt::format("The dashed line is what is needed: {} {}.", figure(demand.peak), demand.unit());
  return bars;
}

Bars time_bars(Plans plans) {
  Bars bars{"Where step time goes, at the highest load",
            {"Share of a request's steps, %", false, 0, 100}};
  for (const Assessment& plan : plans) {
    if (plan.runs()) bars.labels.push_back(plan.name);
  }
  for (const StepPart& part : kStepParts) {
    BarSeries series{std::string(part.name), {}};
    std::ranges::replace(series.name, '_', ' ');
    for (const Assessment& plan : plans) {
      const StepTime& time = plan.service.request_time;
      if (plan.runs())
        series.values.push_back(time.total() > Seconds{} ? 100 * (time.*part.time / time.total())
                                                         : 0);
    }
    if (std::ranges::any_of(series.values, [](double share) { return share > 0; }))
      bars.series.push_back(series);
  }
  return bars;
}

// With as many copies of each plan as the peak takes.
Plot traffic_plot(Plans plans, const Demand& demand) {
  constexpr int kPoints = 150;
  constexpr double kReach = 3;
  Plot plot{"Cost as traffic grows",
            {fmt::format("Mean load, {}", demand.unit()), false, 0, kReach * demand.mean},
            {"US dollars an hour"}};
  plot.x_marks.push_back({"the demand", demand.mean});
  plot.note = "A step is one more copy of a plan.";
  std::optional<double> api;
  for (const Assessment& plan : plans) {
    if (!plan.at_demand) continue;
    if (!api) api = plan.at_demand->api_usd_per_hour;
    const double each = plan.purchase.cost().usd_per_hour;
    Curve& curve = plot.curves.emplace_back(Curve{plan.name, {}});
    for (int i = 1; i <= kPoints; ++i) {
      Demand scaled = demand;
      scaled.mean *= kReach * i / kPoints;
      scaled.peak *= kReach * i / kPoints;
      curve.points.push_back(
          {scaled.mean, each * copies_paid_for(plan.scenario, scaled, plan.max_load.value)});
    }
  }
  if (api)
    plot.curves.push_back(
        {"the API", {{0, 0}, {kReach * demand.mean, kReach * *api}}, Stroke::kDashed});
  return plot;
}

void add_loads(Page& page, Plans plans, const Demand& demand) {
  if (demand.stated()) {
    page.section("At the demand, with latencies at its peak");
    page.table(demand_table(plans, demand));
  }
  page.section("At the highest load within the SLO");
  page.table(highest_load_table(plans, demand));
  if (std::ranges::none_of(plans, &Assessment::meets_slo)) return;
  page.paragraph(interval_note(plans) +
                 " TTFT is the time to the first token, and TPOT that for each further one.");
  page.chart(load_bars(plans, demand));
  page.chart(time_bars(plans));
}

void add_money(Page& page, Plans plans, const Demand& demand) {
  if (std::ranges::none_of(plans, &Assessment::runs)) return;
  page.section("Cost");
  page.table(capital_table(plans));
  const Table table = cost_item_table(plans);
  page.table(table);
  Bars items{"TCO by item", {"US dollars over the service life"}, {}, cost_items(plans)};
  for (const std::vector<Cell>& row : table.rows) items.labels.push_back(row[0].text);
  page.chart(items);
  if (demand.stated() && std::ranges::any_of(plans, &Assessment::meets_slo))
    page.chart(traffic_plot(plans, demand));
}

void add_plan_notes(Page& page, const Assessment& plan) {
  page.section(plan_heading(plan));
  if (!plan.runs()) return page.code(plan.problem);
  std::vector<std::string> notes{
      fmt::format("{}: {}.", plan.layout_searched ? "Best layout" : "Layout",
                  full_layout_text(plan.scenario)),
      fmt::format("Bottleneck: {}.", bottleneck_text(plan.bottleneck))};
  if (plan.break_even)
    notes.push_back(fmt::format("{}", fmt::join(break_even_sentences(plan), " ")));
  page.list(notes);
  page.folded("The scenario", to_json_text(plan.scenario));
}

Plot frontier_plot(const Cheapest& cheapest) {
  const auto curve = [](std::string name, std::span<const Contender> contenders, Stroke stroke) {
    Curve made{std::move(name), {}, stroke};
    for (const Contender& each : contenders)
      made.points.push_back(
          {each.tokens_per_s_per_user, each.cost.usd_per_hour, hardware_text(each.scenario)});
    return made;
  };
  Plot plot{"Cost against speed for one user",
            {"Tokens/s for one user, at the peak"},
            {"US dollars an hour"},
            {curve("the frontier", cheapest.frontier, Stroke::kLineAndDots),
             curve("the winner", std::span(cheapest.frontier).first(1), Stroke::kStars)}};
  if (cheapest.by_node.size() > 1)
    plot.curves.push_back(
        curve("other node types", std::span(cheapest.by_node).subspan(1), Stroke::kDots));
  plot.note = "Every point carries the demand within the SLO.";
  return plot;
}

Bars node_bars(const Cheapest& cheapest) {
  Bars bars{
      "The cheapest of each node type", {"US dollars an hour"}, {}, {{"US dollars an hour", {}}}};
  for (const Contender& each : cheapest.by_node) {
    bars.labels.push_back(hardware_text(each.scenario));
    bars.series[0].values.push_back(each.cost.usd_per_hour);
  }
  if (!cheapest.nodes_without.empty())
    bars.note = fmt::format("Nothing met the SLO on {}.", fmt::join(cheapest.nodes_without, ", "));
  return bars;
}

void add_alternatives(Page& page, const Cheapest& cheapest) {
  page.section("The alternatives");
  page.chart(frontier_plot(cheapest));
  page.chart(node_bars(cheapest));
  page.paragraph(
      "The cheapest of each node type. A thin margin is one that GPUs at the slow end of their 80% "
      "interval would "
      "use up.");
  page.table(contender_table(cheapest.by_node));
  page.paragraph("The frontier, each dearer and faster than the one before:");
  page.table(contender_table(cheapest.frontier));
}

}  // namespace

std::string comparison_page(const Comparison& comparison) {
  const Demand& demand = comparison.demand;
  Page page("Purchase plans compared", task_text(demand, comparison.plans[0].scenario.slo));
  const Advice advice = advise(comparison);
  page.verdict(advice.verdict, advice.tone, advice.reasons);
  if (const auto winner = comparison.decision.winner())
    add_plan_figures(page, comparison.plans[*winner], demand);
  if (const auto flips = flip_sentences(comparison); !flips.empty()) {
    page.section("What would change the choice");
    page.list(flips);
  }
  add_loads(page, comparison.plans, demand);
  add_money(page, comparison.plans, demand);
  for (const Assessment& plan : comparison.plans) add_plan_notes(page, plan);
  page.warnings(comparison.warnings);
  return page.html();
}

std::string cheapest_page(const Cheapest& cheapest) {
  Page page("The cheapest deployment", task_text(cheapest.demand, cheapest.slo));
  const Advice advice = advise(cheapest);
  page.verdict(advice.verdict, advice.tone, advice.reasons);
  if (cheapest.best) {
    const Plans best{&*cheapest.best, 1};
    add_plan_figures(page, best[0], cheapest.demand);
    if (!cheapest.frontier.empty()) add_alternatives(page, cheapest);  // a stopped search has none
    add_loads(page, best, cheapest.demand);
    add_money(page, best, cheapest.demand);
    add_plan_notes(page, best[0]);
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
