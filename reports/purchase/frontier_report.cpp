#include "reports/purchase/frontier_report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/csv.hpp"
#include "reports/launch_report.hpp"
#include "reports/purchase/colours.hpp"
#include "reports/purchase/phrases.hpp"
#include "reports/purchase/text_layout.hpp"
#include "reports/wording.hpp"

namespace moesim {
namespace {

using Figure = Bracket FrontierPoint::*;

std::string point_name(std::size_t curve, std::size_t point) {
  return fmt::format("{}-{}", curve + 1, point + 1);
}

std::vector<Path> point_files_in(const Path& folder) {
  std::vector<Path> files;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(folder / "points", missing)) {
    const Path& file = entry.path();
    const std::string stem = file.stem().string();
    if (stem.find_first_not_of("0123456789-") == std::string::npos &&
        std::ranges::count(stem, '-') == 1 &&
        (file.extension() == ".json" || file.extension() == ".txt"))
      files.push_back(file);
  }
  return files;
}

const FrontierPoint* cheapest_within_slo(const FrontierCurve& curve) {
  const FrontierPoint* best = nullptr;
  for (const FrontierPoint& point : curve.points) {
    if (point.meets_slo && (best == nullptr || point.usd_per_million_output_tokens.value <
                                                   best->usd_per_million_output_tokens.value))
      best = &point;
  }
  return best;
}

Advice read_off(const Frontier& frontier) {
  std::multimap<double, std::pair<const FrontierCurve*, const FrontierPoint*>> ranked;
  for (const FrontierCurve& curve : frontier.curves) {
    if (const FrontierPoint* best = cheapest_within_slo(curve))
      ranked.emplace(best->usd_per_million_output_tokens.value, std::pair{&curve, best});
  }
  Advice advice{"No point meets the SLO.", Tone::kBad};
  const char* within = frontier.slo.limits.empty() ? "" : " within the SLO";
  if (!ranked.empty()) {
    const auto [curve, point] = ranked.begin()->second;
    const Bracket& usd = point->usd_per_million_output_tokens;
    advice = {fmt::format("The cheapest point{} is on {}, at {} for a million output tokens.",
                          within, curve->node.name, dollars(usd.value))};
    if (ranked.size() > 1 &&
        std::next(ranked.begin())->second.second->usd_per_million_output_tokens.low < usd.high)
      advice = {advice.verdict + " On real systems another may be cheaper.", Tone::kDoubtful};
  }
  for (const auto& [cost, best] : ranked) {
    const auto [curve, point] = best;
    const Bracket& usd = point->usd_per_million_output_tokens;
    advice.reasons.push_back(fmt::format(
        "{}: {} ({} to {}), at {} tokens/s for one user. The fastest point gives {}.",
        curve->node.name, dollars(usd.value), dollars(usd.low), dollars(usd.high),
        figure(point->user_tokens_per_s.value), figure(curve->points[0].user_tokens_per_s.value)));
  }
  for (const FrontierCurve& curve : frontier.curves) {
    if (cheapest_within_slo(curve) == nullptr)
      advice.reasons.push_back(
          fmt::format("{}: {}.", curve.node.name,
                      curve.points.empty() ? curve.problem : "no point meets the SLO"));
  }
  for (const FrontierCurve& curve : frontier.curves) {
    if (const auto count =
            std::ranges::count(curve.points, true, &FrontierPoint::unmeasured_layout);
        count > 0) {
      advice.reasons.push_back(
          fmt::format("No measured run on such GPUs is laid out like {} of {}'s points, marked ?. "
                      "They may be further off than their intervals.",
                      count, curve.node.name));
    }
  }
  const auto rounds = [](const FrontierCurve& curve) {
    return std::ranges::any_of(curve.points,
                               [](const FrontierPoint& point) { return !point.roundings.empty(); });
  };
  if (std::ranges::any_of(frontier.curves, rounds))
    advice.reasons.emplace_back(
        "Points marked * in the tables store the model with fewer bits, which can change its "
        "answers.");
  advice.reasons.emplace_back(
      "Costs are for GPUs that are kept this busy all day. In brackets: where four in five real "
      "systems would be.");
  return advice;
}

std::string frontier_task(const Frontier& frontier) {
  const std::string task = task_text(frontier.demand, frontier.slo);
  return frontier.model + task.substr(task.find(';'));  // a frontier has no one load
}

Table points_table(const Frontier& frontier, std::size_t index) {
  Table table{
      {"Point", "User tokens/s", "GPU tokens/s", "1M tokens out", "Users", "TTFT P95", "Layout"}};
  const std::vector<FrontierPoint>& points = frontier.curves[index].points;
  for (std::size_t i = 0; i < points.size(); ++i) {
    const FrontierPoint& point = points[i];
    Cell name{point_name(index, i) + (point.roundings.empty() ? "" : "*") +
                  (point.unmeasured_layout ? "?" : ""),
              point.meets_slo ? Tone::kPlain : Tone::kDoubtful};
    name.link = point_name(index, i);
    table.rows.push_back(
        {name, figure(point.user_tokens_per_s.value),
         figure(point.output_tokens_per_s_per_gpu.value),
         dollars(point.usd_per_million_output_tokens.value),
         figure(point.scenario.workload.concurrency.value_or(0)),
         time_text(point.latency_ms.ttft.p95),
         (point.meets_slo ? "" : "misses the SLO; ") + full_layout_text(point.scenario)});
  }
  return table;
}

// Slower steps lower a user's speed and a GPU's throughput together, and raise a token's cost.
std::vector<Point> band_of(const std::vector<FrontierPoint>& points, Figure of,
                           bool falls_with_speed) {
  std::vector<Point> outline;
  outline.reserve(2 * points.size());
  for (const FrontierPoint& point : points)
    outline.push_back(
        {point.user_tokens_per_s.high, falls_with_speed ? (point.*of).low : (point.*of).high});
  for (auto point = points.rbegin(); point != points.rend(); ++point)
    outline.push_back({point->user_tokens_per_s.low,
                       falls_with_speed ? ((*point).*of).high : ((*point).*of).low});
  return outline;
}

Plot curves_plot(const Frontier& frontier, Figure of, std::string title, Axis y) {
  Plot plot{.title = std::move(title),
            .x = {"Tokens/s for one user", true},
            .y = std::move(y),
            .wide = true};
  plot.note =
      "A band is where four in five real systems would be. Click a point for its scenario and "
      "launch commands.";
  if (!frontier.slo.limits.empty()) plot.note += " Hollow points miss the SLO.";
  for (const auto& [key, limit] : frontier.slo.limits) {
    if (key.starts_with("tpot") && limit > 0 && plot.x_marks.empty())
      plot.x_marks.push_back({"the SLO", 1e3 / limit});
  }
  for (std::size_t index = 0; index < frontier.curves.size(); ++index) {
    const auto& [node, points, problem] = frontier.curves[index];
    Curve curve{node.name,
                {},
                Stroke::kLineAndDots,
                detail::colour_of(node.gpu),
                band_of(points, of, of == &FrontierPoint::usd_per_million_output_tokens)};
    for (std::size_t i = 0; i < points.size(); ++i) {
      curve.points.push_back({points[i].user_tokens_per_s.value, (points[i].*of).value,
                              fmt::format("{}, point {}", node.name, point_name(index, i)),
                              point_name(index, i), !points[i].meets_slo});
    }
    if (!points.empty()) plot.curves.push_back(std::move(curve));
  }
  return plot;
}

}  // namespace

std::string frontier_text(const Frontier& frontier) {
  const Advice advice = read_off(frontier);
  std::string text = detail::wrapped("", advice.verdict) + detail::bullets(advice.reasons) + "\n" +
                     detail::wrapped("For: ", frontier_task(frontier));
  for (std::size_t i = 0; i < frontier.curves.size(); ++i) {
    Table table = points_table(frontier, i);
    table.header.back() = "GPUs";  // a layout is too long for the line
    for (std::size_t row = 0; row < table.rows.size(); ++row) {
      const FrontierPoint& point = frontier.curves[i].points[row];
      table.rows[row].back() = figure(point.gpus);
      if (!frontier.slo.limits.empty())
        table.rows[row].emplace_back(point.meets_slo ? "met" : "missed");
    }
    if (!frontier.slo.limits.empty()) table.header.emplace_back("SLO");
    text += detail::table_text(frontier.curves[i].node.name, table);
  }
  return text +
         "\nAll figures are simulated. --out gives the chart, and each point's layout and launch "
         "commands.\n";
}

std::string frontier_csv(const Frontier& frontier) {
  std::vector<std::string> header{"node"};
  for (const char* name :
       {"user_tokens_per_s", "output_tokens_per_s_per_gpu", "usd_per_million_output_tokens"})
    header.insert(header.end(), {name, fmt::format("{}_low", name), fmt::format("{}_high", name)});
  header.insert(header.end(), {"concurrency", "gpus", "ttft_p95_ms", "tpot_p95_ms", "meets_slo",
                               "roundings", "layout", "scenario"});
  std::string text = csv_row(header);
  const auto number = [](double value) { return fmt::format("{:.6g}", value); };
  for (std::size_t index = 0; index < frontier.curves.size(); ++index) {
    const FrontierCurve& curve = frontier.curves[index];
    for (std::size_t i = 0; i < curve.points.size(); ++i) {
      const FrontierPoint& point = curve.points[i];
      std::vector<std::string> row{curve.node.name};
      for (const Bracket& each : {point.user_tokens_per_s, point.output_tokens_per_s_per_gpu,
                                  point.usd_per_million_output_tokens})
        row.insert(row.end(), {number(each.value), number(each.low), number(each.high)});
      row.insert(row.end(), {std::to_string(point.scenario.workload.concurrency.value_or(0)),
                             std::to_string(point.gpus), number(point.latency_ms.ttft.p95),
                             number(point.latency_ms.tpot.p95), point.meets_slo ? "true" : "false",
                             fmt::format("{}", fmt::join(point.roundings, "; ")),
                             full_layout_text(point.scenario),
                             fmt::format("points/{}.json", point_name(index, i))});
      text += csv_row(row);
    }
  }
  return text;
}

std::string frontier_page(const Frontier& frontier) {
  Page page("Throughput against speed", frontier_task(frontier));
  const Advice advice = read_off(frontier);
  page.verdict(advice.verdict, advice.tone, advice.reasons);
  page.chart(curves_plot(frontier, &FrontierPoint::output_tokens_per_s_per_gpu,
                         "Throughput for each GPU", {"Output tokens/s for each GPU"}));
  page.chart(curves_plot(frontier, &FrontierPoint::usd_per_million_output_tokens, "Cost of a token",
                         {"US dollars for a million output tokens", true}));
  page.part("For engineers");
  for (std::size_t index = 0; index < frontier.curves.size(); ++index) {
    const FrontierCurve& curve = frontier.curves[index];
    if (curve.points.empty()) continue;
    page.section(curve.node.name);
    page.table(points_table(frontier, index));
    for (std::size_t i = 0; i < curve.points.size(); ++i) {
      const std::string name = point_name(index, i);
      page.folded(fmt::format("Point {0}: its launch commands, and points/{0}.json", name),
                  detail::launch_text(curve.points[i].launches) + "\n" +
                      to_json_text(curve.points[i].scenario),
                  name);
    }
  }
  page.warnings(frontier.warnings);
  return page.html();
}

std::vector<Path> detail::frontier_files(const Path& folder) {
  std::vector<Path> files = point_files_in(folder);
  for (const char* name : {"report.html", "frontier.csv", "frontier.json"})
    files.push_back(folder / name);
  return files;
}

void save_frontier(const Frontier& frontier, const Path& folder) {
  std::vector<Path> stale;
  if (std::filesystem::exists(folder / "frontier.json")) stale = point_files_in(folder);
  const auto write_point = [&](const std::string& name, const std::string& text) {
    write_file(folder / "points" / name, text);
    std::erase(stale, folder / "points" / name);
  };
  for (std::size_t index = 0; index < frontier.curves.size(); ++index) {
    const std::vector<FrontierPoint>& points = frontier.curves[index].points;
    for (std::size_t i = 0; i < points.size(); ++i) {
      write_point(point_name(index, i) + ".json", to_json_text(points[i].scenario));
      write_point(point_name(index, i) + ".txt", detail::launch_text(points[i].launches));
    }
  }
  write_file(folder / "frontier.json", frontier_json(frontier));
  write_file(folder / "frontier.csv", frontier_csv(frontier));
  write_file(folder / "report.html", frontier_page(frontier));
  for (const Path& file : stale) std::filesystem::remove(file);
}

}  // namespace moesim
