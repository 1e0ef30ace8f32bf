#include "reports/html/sweep_page.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/lines.hpp"
#include "reports/html/page.hpp"
#include "reports/sweep_report.hpp"
#include "reports/wording.hpp"

namespace moesim {
namespace {

struct SweptFigure {
  const char* title;
  const char* unit;
  std::string_view column;
  std::string_view slo_key;
};

constexpr std::array<SweptFigure, 6> kSweptFigures{{
    {"First token, P95", "ms", "latency_ms.ttft.p95", "ttft_p95_ms"},
    {"Each further token, P95", "ms", "latency_ms.tpot.p95", "tpot_p95_ms"},
    {"Whole reply, P95", "ms", "latency_ms.e2e.p95", "e2e_p95_ms"},
    {"Throughput", "output tokens/s", "throughput.output_tokens_per_s", "output_tokens_per_s"},
    {"Cost", "$ for a million output tokens", "cost.usd_per_million_output_tokens",
     "usd_per_million_output_tokens"},
    {"Drop rate", "share of assignments", "routing.drop_rate", "drop_rate"},
}};

// The numeric key with the most values. A seed is not a quantity.
std::optional<std::size_t> horizontal_key(const std::vector<VariedKeys>& varied) {
  std::optional<std::size_t> best;
  for (std::size_t i = 0; i < varied.size(); ++i) {
    const std::vector<std::string>& values = varied[i].values;
    const bool numeric = std::ranges::all_of(
        values, [](const std::string& value) { return parse_number(value).has_value(); });
    if (!numeric || values.size() < 2 || varied[i].name == "seed") continue;
    if (!best || values.size() >= varied[*best].values.size()) best = i;
  }
  return best;
}

// Such as "tp/ep".
std::string short_name(const VariedKeys& varied) {
  std::vector<std::string> names = varied.keys();
  for (std::string& name : names) name.erase(0, name.rfind('.') + 1);
  return fmt::to_string(fmt::join(names, "/"));
}

using DonePoints = std::vector<const SweepPoint*>;

// A limit is marked if all points share it.
std::vector<Mark> shared_limit(const DonePoints& done, std::string_view key) {
  const auto limit_of = [&](const SweepPoint* point) {
    const auto found = point->slo.limits.find(key);
    return found == point->slo.limits.end() ? -1 : found->second;
  };
  const double limit = limit_of(done[0]);
  if (limit < 0 ||
      !std::ranges::all_of(done, [&](const SweepPoint* point) { return limit_of(point) == limit; }))
    return {};
  return {{"SLO: " + figure(limit), limit}};
}

// One curve for each combination of the other keys, or one cloud if they are too many to tell
// apart.
std::vector<Curve> swept_curves(const SweepResult& sweep, const DonePoints& done,
                                std::size_t across, std::string_view column) {
  constexpr std::size_t kMostCurves = 12;
  const bool cloud = sweep.points.size() > kMostCurves * sweep.varied[across].values.size();
  std::vector<Curve> curves;
  for (const SweepPoint* point : done) {
    std::string name;
    for (std::size_t i = 0; i < sweep.varied.size() && !cloud; ++i) {
      if (i != across)
        name += fmt::format("{}{} {}", name.empty() ? "" : ", ", short_name(sweep.varied[i]),
                            point->values[i]);
    }
    auto curve = std::ranges::find(curves, name, &Curve::name);
    if (curve == curves.end())
      curve = curves.insert(curve, {name, {}, cloud ? Stroke::kDots : Stroke::kLineAndDots});
    curve->points.push_back({parse_number(point->values[across]).value_or(0),
                             point->lasting_figure(column), point_text(sweep, *point)});
  }
  for (Curve& curve : curves) std::ranges::stable_sort(curve.points, {}, &Point::x);
  return curves;
}

void add_swept_figure(Page& page, const SweepResult& sweep, const DonePoints& done,
                      const SweptFigure& swept) {
  std::vector<double> values;
  values.reserve(done.size());
  for (const SweepPoint* point : done) values.push_back(point->lasting_figure(swept.column));
  const auto [least, most] = std::ranges::minmax(values);
  if (most == 0) return;
  const std::vector<Mark> marks = shared_limit(done, swept.slo_key);
  if (const auto across = horizontal_key(sweep.varied)) {
    return page.chart(Plot{swept.title,
                           {sweep.varied[*across].name},
                           {swept.unit, least > 0 && most > 30 * least},
                           swept_curves(sweep, done, *across, swept.column),
                           {},
                           marks});
  }
  Bars bars{swept.title, {swept.unit}, {}, {{swept.title, values}}, true, marks};
  for (const SweepPoint* point : done)
    bars.labels.push_back(fmt::to_string(fmt::join(point->values, ", ")));
  page.chart(bars);
}

void add_swept_frontier(Page& page, const SweepResult& sweep, const DonePoints& done) {
  Plot plot{
      "Cost against speed", {"Output tokens/s for one user"}, {"$ for a million output tokens"}};
  plot.curves = {{"frontier", {}, Stroke::kLineAndDots},
                 {"overloaded or SLO missed", {}, Stroke::kDots},
                 {"slower and dearer", {}, Stroke::kDots}};
  std::vector<Point> good;
  for (const SweepPoint* point : done) {
    const double tpot_ms = point->lasting_figure("latency_ms.tpot.mean");
    if (tpot_ms <= 0) continue;
    (point->overloaded || !point->slo_met.value_or(true) ? plot.curves[1].points : good)
        .push_back({1000 / tpot_ms, point->lasting_figure("cost.usd_per_million_output_tokens"),
                    point_text(sweep, *point)});
  }
  std::ranges::sort(good, {}, [](const Point& point) { return std::pair{-point.x, point.y}; });
  std::vector<Point>& frontier = plot.curves[0].points;
  for (const Point& point : good) {
    (frontier.empty() || point.y < frontier.back().y ? frontier : plot.curves[2].points)
        .push_back(point);
  }
  page.chart(plot);
}

void add_swept_table(Page& page, const SweepResult& sweep) {
  constexpr std::size_t kMostRows = 500;
  page.section("Each point");
  Table table;
  for (const VariedKeys& keys : sweep.varied) table.header.push_back(short_name(keys));
  table.header.emplace_back("Verdict");
  for (const SweptFigure& swept : kSweptFigures)
    table.header.push_back(fmt::format("{}, {}", swept.title, swept.unit));
  for (const SweepPoint& point :
       std::span(sweep.points.data(), std::min(kMostRows, sweep.points.size()))) {
    std::vector<Cell>& row = table.rows.emplace_back(point.values.begin(), point.values.end());
    const bool done = point.state == PointState::kDone;
    const bool good = done && !point.overloaded && point.slo_met.value_or(true);
    row.emplace_back(std::string(point_verdict(point)), good ? Tone::kGood : Tone::kBad);
    if (!done) row.emplace_back(point.error);
    for (std::size_t i = 0; done && i < kSweptFigures.size(); ++i)
      row.emplace_back(figure(point.figure(kSweptFigures[i].column)));
  }
  page.table(table);
  if (sweep.points.size() > kMostRows) page.paragraph("The rest are in sweep.csv.");
}

}  // namespace

std::string sweep_page(const SweepResult& sweep) {
  std::vector<std::string> names;
  names.reserve(sweep.varied.size());
  for (const VariedKeys& keys : sweep.varied) names.push_back(keys.name);
  Page page("Sweep",
            fmt::format("{} points, over {}", sweep.points.size(), fmt::join(names, "; ")));
  const std::vector<std::string> verdict = sweep_verdict(sweep);
  page.verdict(verdict[0], sweep.count(PointState::kMissing) > 0 ? Tone::kDoubtful : Tone::kPlain,
               {verdict.begin() + 1, verdict.end()});

  DonePoints done;
  for (const SweepPoint& point : sweep.points) {
    if (point.state == PointState::kDone) done.push_back(&point);
  }
  if (!done.empty()) {
    for (const SweptFigure& swept : kSweptFigures) add_swept_figure(page, sweep, done, swept);
    add_swept_frontier(page, sweep, done);
  }
  add_swept_table(page, sweep);
  page.warnings(sweep_warnings(sweep));
  return page.html();
}

}  // namespace moesim
