#include "calibration/validation/sensitivity.hpp"

#include <algorithm>
#include <cmath>

#include "calibration/validation/validate.hpp"

namespace moesim {
namespace {

// In the logarithm. It is large, as any change reshuffles the batches and so adds a little noise.
constexpr double kNudge = 0.25;

// A part of a long run has nearly the slopes of the whole.
MeasuredRun shortened(MeasuredRun run) {
  constexpr std::int64_t kEnough = 640;
  if (!run.scenario) return run;
  Workload& workload = run.scenario->workload;
  if (workload.requests > kEnough) {
    const std::int64_t all = workload.requests.value_or(0);
    const std::int64_t clients = workload.concurrency.value_or(0);
    workload.requests = std::min(all, std::max({kEnough, all / 4, 2 * clients}));
  }
  return run;
}

std::optional<double> log_ratio(std::optional<double> a, std::optional<double> b) {
  if (!a || !b || *a <= 0 || *b <= 0) return {};
  return std::log(*a / *b);
}

Sensitivity sensitivity(const MeasuredRun& run, const EngineCosts& costs) {
  if (!run.scenario) return {};
  const ExpertFormat format = expert_format(*run.scenario);
  Sensitivity found{log_terms(costs, format)};
  const Figures whole = predict(run, costs).figures;
  for (std::size_t metric = 0; metric < kMetrics.size(); ++metric) {
    if (const auto error = log_ratio(whole[metric], run.measured[metric])) {
      found.figures.push_back({metric, *error});
    }
  }
  if (found.figures.empty()) return found;

  const MeasuredRun part = shortened(run);
  const bool same =
      part.scenario && part.scenario->workload.requests == run.scenario->workload.requests;
  const Figures before = same ? whole : predict(part, costs).figures;
  for_each_index(kCostTerms, [&](std::size_t term) {
    if (!matters(term, run)) return;
    CostTerms moved = found.at;
    moved[term] -= kNudge;  // downwards, since some have a ceiling
    const Figures after = predict(part, with_log_terms(costs, moved, format)).figures;
    for (Sensitivity::Figure& figure : found.figures) {
      figure.slopes[term] =
          log_ratio(before[figure.metric], after[figure.metric]).value_or(0) / kNudge;
    }
  });
  return found;
}

}  // namespace

std::vector<Sensitivity> sensitivities(std::span<const MeasuredRun> runs,
                                       std::span<const EngineCosts> costs,
                                       const Progress& progress) {
  std::vector<Sensitivity> all(runs.size());
  for_each_index(
      runs.size(), [&](std::size_t i) { all[i] = sensitivity(runs[i], costs[i]); }, progress);
  return all;
}

}  // namespace moesim
