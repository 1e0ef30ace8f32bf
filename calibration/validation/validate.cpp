#include "calibration/validation/validate.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "sim/evidence/uncertainty.hpp"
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

using Rows = std::vector<const ValidatedRun*>;

template <class MetricOf>
void add_summary(std::string_view name, const Rows& rows, const MetricOf& metric_of,
                 std::vector<ErrorSummary>& summaries) {
  std::vector<double> errors;
  double covered = 0;
  for (const ValidatedRun* row : rows) {
    const std::size_t metric = metric_of(*row);
    const std::optional<double> error = row->error(metric);
    if (!error) continue;
    errors.push_back(*error);
    const Interval& interval = row->prediction.intervals[metric];
    const std::optional<double>& measured = row->run.measured[metric];
    covered += interval.low <= measured && measured <= interval.high ? 1 : 0;
  }
  if (errors.empty()) return;
  const double bias = error_quantile(errors, 0.5);
  for (double& error : errors) error = std::abs(error);
  summaries.push_back({std::string(name), static_cast<int>(errors.size()),
                       error_quantile(errors, 0.5), error_quantile(errors, 0.9), bias,
                       covered / static_cast<double>(errors.size())});
}

std::vector<ErrorSummary> summarise(const Rows& rows) {
  std::vector<ErrorSummary> summaries;
  const auto throughput = [](const ValidatedRun& row) {
    return row.run.measured[kOutputRate] ? kOutputRate : kInputRate;
  };
  add_summary("throughput", rows, throughput, summaries);
  for (std::size_t metric = 0; metric < kMetrics.size(); ++metric) {
    add_summary(
        kMetrics[metric].column, rows, [&](const ValidatedRun&) { return metric; }, summaries);
  }
  return summaries;
}

std::vector<SeriesSummary> summarise_each(const std::map<std::string, Rows>& by_name) {
  std::vector<SeriesSummary> all;
  all.reserve(by_name.size());
  for (const auto& [name, rows] : by_name)
    all.push_back({name, static_cast<int>(rows.size()), summarise(rows)});
  return all;
}

// By what was measured, so that no prediction decides which runs count: a first token that takes
// many times as long as the others has waited in a queue.
bool is_steady_open_loop(const MeasuredRun& run, const Workload& workload) {
  constexpr double kMostTtftInTokens = 10;
  const auto& ttft = run.measured[metric_index("ttft_p95_ms")];
  const auto& tpot = run.measured[kTpotMean];
  return (workload.rate_per_s || workload.replayed()) && ttft && tpot &&
         *ttft < kMostTtftInTokens * *tpot;
}

std::vector<std::string> groups_of(const MeasuredRun& run) {
  if (!run.scenario) return {};
  const Scenario& scenario = *run.scenario;
  const Gpu& gpu = scenario.cluster.node.gpu;
  std::vector<std::string> groups{
      "GPU " + gpu.name, fmt::format("engine {}", name_of(kEngines, scenario.deployment.engine))};
  if (gpu.architecture == "hopper" || gpu.architecture == "ampere")
    groups.emplace_back("Hopper and Ampere");
  if (detail::hands_on_kv(scenario.deployment)) groups.emplace_back("split pools");
  if (scenario.deployment.speculative) groups.emplace_back("speculation");
  if (is_steady_open_loop(run, scenario.workload)) groups.emplace_back("steady open loop");
  return groups;
}

// The same work is the same model, lengths and load.
void count_pairs(const Rows& rows, Validation& validation) {
  constexpr double kClearlyApart = 1.15;
  std::map<std::string, Rows> by_work;
  for (const ValidatedRun* row : rows) {
    const std::optional<Scenario>& scenario = row->run.scenario;
    if (!scenario || !row->run.measured[kTpotMean]) continue;
    Workload work = scenario->workload;
    work.requests.reset();
    work.prompts = {};
    by_work[shape_of(scenario->model) + to_json_text(work)].push_back(row);
  }
  for (const auto& [work, alike] : by_work) {
    for (const ValidatedRun* slow : alike) {
      for (const ValidatedRun* fast : alike) {
        if (slow->run.measured[kTpotMean] <=
            kClearlyApart * fast->run.measured[kTpotMean].value_or(0))
          continue;
        const std::optional<double>& faster = fast->prediction.figures[kTpotMean];
        ++validation.pairs;
        validation.pairs_in_order += faster && slow->prediction.figures[kTpotMean] > faster ? 1 : 0;
      }
    }
  }
}

void add_doubts(const Result& result, Prediction& prediction) {
  constexpr double kLeastError = 0.05;  // a smaller change is lost in a run's own chance
  const double error = std::max(kLeastError, detail::step_doubt(result.scenario).error);
  const detail::ErrorPropagation errors(result, error, {});
  for (std::size_t i = 0; i < kMetrics.size(); ++i) {
    const Metric& metric = kMetrics[i];
    if (!prediction.figures[i]) continue;
    prediction.intervals[i] = errors.interval(metric.type, metric.of, metric.of(result));
    const Interval ends = errors.through_queue(metric.type, metric.of);
    prediction.responses[i] = {-ends.low / error, ends.high / error};
  }
  prediction.shares = detail::term_shares(result);
}

Prediction simulate_run(const MeasuredRun& run, const std::optional<EngineCosts>& costs,
                        bool with_doubts) {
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
    if (with_doubts) add_doubts(result, prediction);
    return prediction;
  } catch (const InputError& error) {
    return {.error = error.what()};
  }
}

}  // namespace

Prediction predict(const MeasuredRun& run, const std::optional<EngineCosts>& costs) {
  return simulate_run(run, costs, false);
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
                  "rows that fill each): {}. docs/evidence.md lists those that it reads.",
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
    row.prediction = simulate_run(row.run, {}, true);
    Warnings& warnings = row.prediction.warnings;
    warnings.insert(warnings.begin(), row.run.warnings.begin(), row.run.warnings.end());
    if (row.run.unread_columns.empty()) return;
    warnings.insert(warnings.begin(), fmt::format("It is simulated without its columns {}.",
                                                  fmt::join(row.run.unread_columns, ", ")));
  };
  for_each_index(validation.rows.size(), simulate_row, progress);

  Rows all;
  std::map<std::string, Rows> by_series;
  std::map<std::string, Rows> by_group;
  for (const ValidatedRun& row : validation.rows) {
    all.push_back(&row);
    by_series[row.run.series].push_back(&row);
    for (const std::string& group : groups_of(row.run)) by_group[group].push_back(&row);
    validation.failed += row.prediction.error.empty() ? 0 : 1;
  }
  validation.metrics = summarise(all);
  validation.series = summarise_each(by_series);
  validation.groups = summarise_each(by_group);
  count_pairs(all, validation);
  std::ranges::stable_sort(validation.series, std::greater{}, &SeriesSummary::worst);
  return validation;
}

}  // namespace moesim
