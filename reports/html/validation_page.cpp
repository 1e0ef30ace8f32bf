#include "reports/html/validation_page.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "reports/html/page.hpp"
#include "reports/validation_report.hpp"
#include "reports/wording.hpp"

namespace moesim {
namespace {

// Errors from this size on are picked out.
constexpr double kLargeError = 0.25;

Cell error_cell(double error) {
  return {error_text(error, true), std::abs(error) < kLargeError ? Tone::kPlain : Tone::kBad};
}

void add_accuracy_verdict(Page& page, const Validation& validation) {
  std::vector<std::string> medians;
  for (const auto& [name, words] : {std::pair{"tpot_mean_ms", "time for each token"},
                                    {"throughput", "throughput"},
                                    {"ttft_mean_ms", "time to the first token"}}) {
    const auto found = std::ranges::find(validation.metrics, name, &ErrorSummary::name);
    if (found != validation.metrics.end())
      medians.push_back(fmt::format("{} {}", words, error_text(found->median)));
  }
  std::vector<std::string> reasons{
      validation.held_out
          ? fmt::format("Whole {} were held out of the fit that predicts them.",
                        validation.held_out_by)
          : "The profiles were used as they are. If they were fitted to these runs, "
            "--hold-out families is the fairer test."};
  if (validation.failed > 0) {
    reasons.push_back(
        fmt::format("{} runs could not be simulated, and count as misses.", validation.failed));
  }
  page.verdict(medians.empty() ? "The median error of each figure is below."
                               : fmt::format("Median error: {}.", fmt::join(medians, ", ")),
               validation.failed > 0 ? Tone::kDoubtful : Tone::kPlain, reasons);
  Table table{{"Figure", "Runs", "Median error", "P90 error", "Bias", "In its interval"}};
  for (const ErrorSummary& metric : validation.metrics) {
    table.rows.push_back({metric.name, std::to_string(metric.rows), error_text(metric.median),
                          error_text(metric.p90), error_cell(metric.bias),
                          error_text(metric.covered)});
  }
  page.table(table);
}

void add_parity_chart(Page& page, const Validation& validation, std::size_t metric) {
  const std::string_view column = kMetrics[metric].column;
  std::string_view unit = column.ends_with("_ms") ? "ms" : column;
  if (column.ends_with("_per_s")) unit = "tokens/s";
  Plot plot{std::string(column),
            {fmt::format("Measured, {}", unit), true},
            {fmt::format("Predicted, {}", unit), true}};
  for (const auto& engine : kEngines)
    plot.curves.push_back({std::string(engine.name), {}, Stroke::kDots});
  double low = INFINITY;
  double high = 0;
  for (const ValidatedRun& row : validation.rows) {
    const Point point{row.run.measured[metric].value_or(0),
                      row.prediction.figures[metric].value_or(0), row.run.id};
    if (point.x <= 0 || point.y <= 0 || !row.run.scenario) continue;
    plot.curves[static_cast<std::size_t>(row.run.scenario->deployment.engine)].points.push_back(
        point);
    low = std::min({low, point.x, point.y});
    high = std::max({high, point.x, point.y});
  }
  if (high == 0) return;
  plot.curves.push_back({"no error", {{low, low}, {high, high}}, Stroke::kDashed});
  page.chart(plot);
}

void add_series_table(Page& page, const Validation& validation) {
  page.section("Median signed error of each series, the worst first");
  Table table{{"Series", "Runs", "TPOT", "Throughput", "TTFT"}};
  for (const SeriesSummary& series : validation.series) {
    const auto bias = [&](std::string_view name) {
      const auto found = std::ranges::find(series.metrics, name, &ErrorSummary::name);
      return found == series.metrics.end() ? Cell{""} : error_cell(found->bias);
    };
    table.rows.push_back({series.name, std::to_string(series.rows), bias("tpot_mean_ms"),
                          bias("throughput"), bias("ttft_mean_ms")});
  }
  page.table(table);
}

}  // namespace

std::string validation_page(const Validation& validation) {
  Page page("Simulated against measured",
            fmt::format("{} runs in {} series", validation.rows.size(), validation.series.size()));
  add_accuracy_verdict(page, validation);
  page.section("Each run");
  for (std::size_t metric = 0; metric < kMetrics.size(); ++metric)
    add_parity_chart(page, validation, metric);
  add_series_table(page, validation);
  if (validation.failed > 0) {
    page.section("Runs that could not be simulated");
    Table table{{"Run", "Why"}};
    for (const ValidatedRun& row : validation.rows) {
      if (!row.prediction.error.empty()) table.rows.push_back({row.run.id, row.prediction.error});
    }
    page.table(table);
  }
  return page.html();
}

}  // namespace moesim
