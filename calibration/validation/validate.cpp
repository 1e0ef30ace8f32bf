#include "calibration/validation/validate.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "sim/run_options.hpp"

namespace moesim {
namespace {

constexpr double kMiss = std::numeric_limits<double>::infinity();

// As quantile(), for values that may be infinite.
double error_quantile(std::vector<double> errors, double share) {
  std::ranges::sort(errors);
  const auto above =
      static_cast<std::size_t>(std::ceil(share * static_cast<double>(errors.size() - 1)));
  if (std::isinf(errors[above])) return kMiss;
  std::fill(errors.begin() + static_cast<std::ptrdiff_t>(above), errors.end(), errors[above]);
  return quantile(std::move(errors), share);
}

template <class ErrorOf>
void add_summary(std::string_view name, const std::vector<const ValidatedRun*>& rows,
                 const ErrorOf& error_of, std::vector<ErrorSummary>& summaries) {
  std::vector<double> errors;
  for (const ValidatedRun* row : rows) {
    if (const std::optional<double> error = error_of(*row)) errors.push_back(*error);
  }
  if (errors.empty()) return;
  const double bias = error_quantile(errors, 0.5);
  for (double& error : errors) error = std::abs(error);
  summaries.push_back({std::string(name), static_cast<int>(errors.size()),
                       error_quantile(errors, 0.5), error_quantile(errors, 0.9), bias});
}

std::vector<ErrorSummary> summarise(const std::vector<const ValidatedRun*>& rows) {
  std::vector<ErrorSummary> summaries;
  const auto throughput = [](const ValidatedRun& row) {
    return row.error(row.run.measured[kOutputRate] ? kOutputRate : kInputRate);
  };
  add_summary("throughput", rows, throughput, summaries);
  for (std::size_t metric = 0; metric < kMetrics.size(); ++metric) {
    add_summary(
        kMetrics[metric].column, rows, [&](const ValidatedRun& row) { return row.error(metric); },
        summaries);
  }
  return summaries;
}

}  // namespace

Prediction predict(const MeasuredRun& run, const std::optional<EngineCosts>& costs) {
  if (!run.scenario) return {.error = run.error};
  try {
    // A measurement is of one run, so no longer one is made, whether or not it has settled.
    detail::Searcher searcher;
    const Result result = detail::simulate_with(costs ? with_costs(run, *costs) : *run.scenario,
                                                searcher, {.looks_further = false});
    if (result.requests.completed == 0) {
      return {
          .error = fmt::format("None of its {} requests could be served.", result.requests.arrived),
          .warnings = result.warnings};
    }
    Prediction prediction{.warnings = result.warnings, .step_time = result.step_time};
    for (std::size_t i = 0; i < kMetrics.size(); ++i) {
      if (run.measured[i]) prediction.figures[i] = kMetrics[i].of(result);
    }
    return prediction;
  } catch (const InputError& error) {
    return {.error = error.what()};
  }
}

std::optional<double> ValidatedRun::error(std::size_t metric) const {
  const std::optional<double>& measured = run.measured[metric];
  if (!measured) return {};
  return prediction.figures[metric].value_or(kMiss) / *measured - 1;
}

double SeriesSummary::worst() const {
  double worst = 0;
  for (const ErrorSummary& metric : metrics) {
    const bool counts = metric.name == "throughput" || metric.name == kMetrics[kTpotMean].column;
    if (counts) worst = std::max(worst, metric.median);
  }
  return worst;
}

Warnings unrepeated_settings(const std::vector<MeasuredRun>& runs) {
  Warnings warnings;
  std::map<std::string_view, int> unread;
  for (const MeasuredRun& run : runs) {
    for (const std::string& warning : run.warnings) warn_once(warnings, warning);
    for (const std::string& column : run.unread_columns) ++unread[column];
  }
  if (unread.empty()) return warnings;
  std::vector<std::string> columns;
  columns.reserve(unread.size());
  for (const auto& [name, rows] : unread) columns.push_back(fmt::format("{} ({})", name, rows));
  warnings.push_back(
      fmt::format("Runs are simulated without these columns, which moesim does not read (with the "
                  "rows that fill each): {}. docs/accuracy.md lists those that it reads.",
                  fmt::join(columns, ", ")));
  return warnings;
}

Validation validate(std::vector<MeasuredRun> runs, const std::vector<EngineCosts>& costs,
                    const Progress& progress) {
  Validation validation{.warnings = unrepeated_settings(runs)};
  for (MeasuredRun& run : runs) validation.rows.push_back({std::move(run)});
  const auto simulate_row = [&](std::size_t index) {
    ValidatedRun& row = validation.rows[index];
    if (!costs.empty() && row.run.scenario) row.run.scenario = with_costs(row.run, costs[index]);
    row.prediction = predict(row.run);
    Warnings& warnings = row.prediction.warnings;
    warnings.insert(warnings.begin(), row.run.warnings.begin(), row.run.warnings.end());
    if (row.run.unread_columns.empty()) return;
    warnings.insert(warnings.begin(), fmt::format("It is simulated without its columns {}.",
                                                  fmt::join(row.run.unread_columns, ", ")));
  };
  for_each_index(validation.rows.size(), simulate_row, progress);

  std::vector<const ValidatedRun*> all;
  std::map<std::string, std::vector<const ValidatedRun*>> by_series;
  for (const ValidatedRun& row : validation.rows) {
    all.push_back(&row);
    by_series[row.run.series].push_back(&row);
    validation.failed += row.prediction.error.empty() ? 0 : 1;
  }
  validation.metrics = summarise(all);
  for (const auto& [name, rows] : by_series) {
    validation.series.push_back({name, static_cast<int>(rows.size()), summarise(rows)});
  }
  std::ranges::stable_sort(validation.series, std::greater{}, &SeriesSummary::worst);
  return validation;
}

}  // namespace moesim
