#include "calibration/validation/engine_fit.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace moesim {
namespace {

constexpr int kLeastRuns = 3;
constexpr int kMostRounds = 4;
constexpr double kSettled = 0.02;  // the mean change of a prediction's logarithm in a round

// The evidence adjusts fitted costs, but not costs that are set by hand. Those on their way to a
// fit must count as fitted.
EngineCosts as_fitted(EngineCosts costs) {
  costs.origin = "fitted";
  return costs;
}

std::vector<EngineCosts> own_costs(const std::vector<MeasuredRun>& runs) {
  std::vector<EngineCosts> costs;
  costs.reserve(runs.size());
  for (const MeasuredRun& run : runs)
    costs.push_back(as_fitted(run.scenario ? costs_of(*run.scenario) : EngineCosts{}));
  return costs;
}

bool several_series(const std::vector<MeasuredRun>& runs) {
  return std::ranges::any_of(runs,
                             [&](const MeasuredRun& run) { return run.series != runs[0].series; });
}

Validation held_out(std::vector<MeasuredRun> runs, const std::vector<Sensitivity>& slopes,
                    const CostsByRelease& prior) {
  const bool by_series = several_series(runs);
  std::map<std::string, std::vector<std::size_t>> by_name;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    by_name[by_series ? runs[i].series : std::to_string(i)].push_back(i);
  }
  std::vector<EngineCosts> costs(runs.size());
  for_each_index(by_name.size(), [&](std::size_t index) {
    const std::vector<std::size_t>& fold =
        std::next(by_name.begin(), static_cast<std::ptrdiff_t>(index))->second;
    const CostsByRelease fitted = solve_costs(
        runs, slopes, prior, [&](std::size_t i) { return !std::ranges::binary_search(fold, i); });
    for (const std::size_t i : fold) costs[i] = fitted[runs[i].release];
  });
  Validation validation = validate(std::move(runs), costs);
  validation.held_out = true;
  validation.held_out_by = "series";
  return validation;
}

// What moving to `costs` should do to the predictions, on average.
double expected_change(const std::vector<MeasuredRun>& runs, const std::vector<Sensitivity>& slopes,
                       const std::vector<EngineCosts>& costs) {
  std::vector<double> changes;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const std::optional<Scenario>& scenario = runs[i].scenario;
    if (!scenario) continue;
    const CostTerms to = log_terms(costs[i], expert_format(*scenario));
    for (const Sensitivity::Figure& figure : slopes[i].figures) {
      double change = 0;
      for (std::size_t term = 0; term < kCostTerms; ++term)
        change += figure.slopes[term] * (to[term] - slopes[i].at[term]);
      changes.push_back(std::abs(change));
    }
  }
  return mean(changes);
}

void note_origin(EngineFit& fit, std::size_t release, const std::string& earlier) {
  std::vector<double> errors;
  int runs = 0;
  for (const ValidatedRun& row : fit.held_out.rows) {
    if (!row.prediction.error.empty() || row.run.release != release) continue;
    ++runs;
    for (const MetricIndex metric : {kTpotMean, kOutputRate, kInputRate}) {
      const std::optional<double> error = row.error(metric);
      if (!error) continue;
      errors.push_back(std::abs(*error));
      break;
    }
  }
  EngineCosts& costs = fit.costs[release];
  costs.origin = fmt::format("fitted to {} serving runs{}", runs,
                             earlier == EngineCosts{}.origin ? "" : ", from costs " + earlier);
  if (!errors.empty()) costs.tpot_error = std::round(quantile(errors, 0.5) * 1000) / 1000;
}

}  // namespace

EngineFit fit_engine_costs(std::vector<MeasuredRun> runs, const CostsByRelease& prior,
                           const Progress& progress) {
  EngineFit fit{.before = validate(runs)};
  if (const auto usable = std::ssize(runs) - fit.before.failed; usable < kLeastRuns) {
    const auto failed = std::ranges::find_if(
        fit.before.rows, [](const ValidatedRun& row) { return !row.prediction.error.empty(); });
    throw InputError(
        fmt::format("{} runs are too few to fit; give at least {}, at different loads. {}", usable,
                    kLeastRuns, failed == fit.before.rows.end() ? "" : failed->prediction.error));
  }
  std::vector<EngineCosts> costs = own_costs(runs);
  CostsByRelease start = prior;
  std::ranges::transform(prior, start.begin(), as_fitted);
  std::vector<Sensitivity> slopes;
  for (int round = 0; round < kMostRounds; ++round) {
    slopes = sensitivities(runs, costs, [&](double share) {
      if (progress) progress((round + share) / kMostRounds);
    });
    fit.costs = solve_costs(runs, slopes, start, [](std::size_t) { return true; });
    for (std::size_t i = 0; i < runs.size(); ++i) costs[i] = fit.costs[runs[i].release];
    if (expected_change(runs, slopes, costs) < kSettled) break;
  }
  fit.fitted = validate(runs, costs);
  fit.held_out = held_out(std::move(runs), slopes, start);
  for (std::size_t release = 0; release < kReleases.size(); ++release)
    note_origin(fit, release, prior[release].origin);
  return fit;
}

}  // namespace moesim
