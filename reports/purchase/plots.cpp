#include "reports/purchase/plots.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "planning/fleet.hpp"
#include "reports/purchase/colours.hpp"
#include "reports/purchase/phrases.hpp"
#include "reports/purchase/tables.hpp"
#include "reports/wording.hpp"

namespace moesim::detail {
namespace {

using Plans = std::span<const Assessment>;

std::string colour_for(const Scenario& scenario) { return colour_of(scenario.cluster.node.gpu); }

Bars with_neutral_colours(Bars bars) {
  for (std::size_t i = 0; i < bars.series.size(); ++i) bars.series[i].colours = {neutral_colour(i)};
  return bars;
}

Bars cost_bars() {
  return {"Total cost", {"US dollars over the service life"}, {}, {{"US dollars", {}}}};
}

void add_bar(Bars& bars, std::string label, double usd, std::string colour) {
  bars.labels.push_back(std::move(label));
  bars.series[0].values.push_back(usd);
  bars.series[0].colours.push_back(std::move(colour));
}

void add_other_ways(Bars& bars, const Assessment& plan, bool with_api) {
  if (!plan.at_demand) return;
  if (const auto& rented = plan.at_demand->if_rented)
    add_bar(bars, plan.name + ", rented", rented->present_usd, colour_for(plan.scenario) + "88");
  if (const auto& api = plan.at_demand->from_api; api && with_api)
    add_bar(bars, "the API", api->present_usd, neutral_colour(0));
}

}  // namespace

Bars total_cost_bars(Plans plans) {
  Bars bars = cost_bars();
  for (const Assessment& plan : plans) {
    if (plan.at_demand)
      add_bar(bars, plan.name + (plan.at_demand->grown ? ", grown" : ""),
              plan.at_demand->cash_flow.present_usd, colour_for(plan.scenario));
  }
  for (const Assessment& plan : plans)
    add_other_ways(bars, plan, std::ranges::count(bars.labels, "the API") == 0);
  return bars;
}

Bars cost_item_bars(Plans plans) {
  Bars bars{"Where the money goes",
            {"US dollars over the service life, at today's demand"},
            {},
            cost_items(plans)};
  for (const std::vector<Cell>& row : cost_item_table(plans).rows)
    bars.labels.push_back(row[0].text);
  return with_neutral_colours(bars);
}

Bars load_bars(Plans plans, const Demand& demand) {
  Bars bars{"Highest load within the SLO",
            {fmt::format("Load, {}", demand.unit())},
            {},
            {{"at least", {}}, {"as simulated", {}}, {"at best", {}}}};
  for (const Assessment& plan : plans) {
    const Bracket& load = plan.max_load;
    bars.labels.push_back(plan.name);
    auto series = bars.series.begin();
    for (const auto& [value, opacity] :
         {std::pair{load.low, ""}, {load.value - load.low, "99"}, {load.high - load.value, "44"}}) {
      series->values.push_back(value);
      (series++)->colours.push_back(colour_for(plan.scenario) + opacity);
    }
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
  return with_neutral_colours(bars);
}

Plot traffic_plot(Plans plans, const Demand& demand) {
  constexpr int kPoints = 150;
  constexpr double kReach = 3;
  Plot plot{"Cost at other demands",
            {fmt::format("Mean load, {}", demand.unit()), false, 0, kReach * demand.mean},
            {"US dollars an hour"}};
  plot.x_marks.push_back({"today", demand.mean});
  plot.note = "A step is one or more nodes, added in proportion to the load.";
  std::optional<double> api;
  for (const Assessment& plan : plans) {
    if (!plan.at_demand) continue;
    if (!api) api = plan.at_demand->api_usd_per_hour;
    const std::string colour = colour_for(plan.scenario);
    // Plans on one GPU share its colour, and differ in their strokes.
    constexpr std::array kStrokes{Stroke::kLine, Stroke::kDashed, Stroke::kLineAndDots};
    const auto earlier = std::ranges::count(plot.curves, colour, &Curve::colour);
    Curve& curve =
        plot.curves.emplace_back(Curve{plan.name, {}, kStrokes[earlier % kStrokes.size()], colour});
    for (int i = 1; i <= kPoints; ++i) {
      Demand scaled = demand;
      scaled.mean *= kReach * i / kPoints;
      scaled.peak *= kReach * i / kPoints;
      curve.points.push_back(
          {scaled.mean, Scalable{plan, plan.purchase, plan.at_demand->dependable_load}
                            .fleet_for(scaled)
                            .cost.usd_per_hour});
    }
  }
  if (api)
    plot.curves.push_back({"the API",
                           {{0, 0}, {kReach * demand.mean, kReach * *api}},
                           Stroke::kDashed,
                           neutral_colour(0)});
  return plot;
}

Bars alternative_bars(const Cheapest& cheapest) {
  Bars bars = cost_bars();
  for (const auto& [why, each] : alternatives_of(cheapest))
    add_bar(bars, fmt::format("{}: {}", why, nodes_text(each->scenario)),
            each->cash_flow.present_usd, colour_for(each->scenario));
  if (cheapest.best) add_other_ways(bars, *cheapest.best, true);
  return bars;
}

Plot speed_plot(const Cheapest& cheapest) {
  Plot plot{"What more speed for one user costs",
            {"Tokens/s for one user, at the peak"},
            {"US dollars over the service life"}};
  plot.note = "Every point carries the demand within the SLO. The star is the cheapest.";
  for (const auto& [why, each] : alternatives_of(cheapest)) {
    const Node& node = each->scenario.cluster.node;
    const Point point{each->tokens_per_s_per_user, each->cash_flow.present_usd,
                      fmt::format("{}: {}", why, nodes_text(each->scenario))};
    const bool first = plot.curves.empty();
    auto curve = std::ranges::find(plot.curves, node.name, &Curve::name);
    if (curve == plot.curves.end())
      curve = plot.curves.insert(curve, {first ? why : node.name,
                                         {},
                                         first ? Stroke::kStars : Stroke::kDots,
                                         colour_of(node.gpu)});
    curve->points.push_back(point);
  }
  return plot;
}

}  // namespace moesim::detail
