#include "calibration/evidence/own_fit.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "calibration/evidence/own_solver.hpp"

namespace moesim::detail {
namespace {

MeasuredRun under(MeasuredRun run, const OwnRuns& own) {
  if (!run.scenario) return run;
  for (const auto& each : pools_of(run.scenario->deployment)) {
    if (std::optional<Profile>& profile = each.pool->profile) profile->own_runs = own;
  }
  return run;
}

template <class Chosen>
OwnRuns solve_among(const std::vector<OwnObservation>& observed, const Chosen& chosen) {
  std::vector<const OwnObservation*> runs;
  for (const OwnObservation& each : observed) {
    if (chosen(each.run.row)) runs.push_back(&each);
  }
  return solve_own_runs(runs);
}

Validation simulate_under(const Validation& earlier, const OwnRuns& own) {
  std::vector<MeasuredRun> runs;
  runs.reserve(earlier.rows.size());
  for (const ValidatedRun& row : earlier.rows) runs.push_back(under(row.run, own));
  return validate(std::move(runs));
}

// Whether a figure of decoding came out far from what its terms promised, as it does near a queue's
// cliff.
bool surprises(const std::vector<OwnObservation>& before,
               const std::vector<OwnObservation>& after) {
  constexpr double kFar = 0.015;
  if (before.size() != after.size()) return false;
  for (std::size_t run = 0; run < before.size(); ++run) {
    const std::vector<ObservedFigure>& figures = before[run].run.figures;
    for (std::size_t i = 0; i < std::min(figures.size(), after[run].run.figures.size()); ++i) {
      if (figures[i].scatter == 0 || kMetrics[figures[i].metric].type.kind == FigureKind::kTtft)
        continue;
      if (std::abs(before[run].run.error(figures[i], after[run].run.factors) -
                   after[run].run.figures[i].error) > kFar)
        return true;
    }
  }
  return false;
}

// `fit.errors.before` is given.
std::vector<OwnObservation> settle(OwnFit& fit) {
  constexpr int kMostRounds = 2;
  std::vector<OwnObservation> observed = observe_own(fit.errors.before);
  for (int round = 0; round < kMostRounds; ++round) {
    fit.own = solve_among(observed, [](std::size_t) { return true; });
    fit.errors.fitted = simulate_under(fit.errors.before, fit.own);
    const std::vector<OwnObservation> earlier =
        std::exchange(observed, observe_own(fit.errors.fitted));
    if (!surprises(earlier, observed)) break;
  }
  return observed;
}

// Whole series, or the runs of a lone one.
Validation hold_out_own(const Validation& fitted, const std::vector<OwnObservation>& observed) {
  constexpr std::size_t kOwnFolds = 10;
  const std::vector<ValidatedRun>& rows = fitted.rows;
  std::map<std::string, std::size_t> numbers;
  std::vector<std::size_t> fold_of;
  fold_of.reserve(rows.size());
  for (std::size_t i = 0; i < rows.size(); ++i)
    fold_of.push_back((fitted.series.size() > 1
                           ? numbers.emplace(rows[i].run.series, numbers.size()).first->second
                           : i) %
                      kOwnFolds);
  std::vector<MeasuredRun> runs(rows.size());
  for_each_index(std::ranges::max(fold_of) + 1, [&](std::size_t fold) {
    const OwnRuns own =
        solve_among(observed, [&](std::size_t row) { return fold_of[row] != fold; });
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (fold_of[i] == fold) runs[i] = under(rows[i].run, own);
    }
  });
  Validation validation = validate(std::move(runs));
  validation.held_out = true;
  validation.held_out_by = "series";
  return validation;
}

}  // namespace

OwnFit fit_own_runs(std::vector<MeasuredRun> runs, const Progress& progress) {
  const auto show = [&](double share) {
    if (progress) progress(share);
  };
  OwnFit fit{
      .errors = {.before = validate(std::move(runs), {}, [&](double share) { show(share / 3); })}};
  const Validation& before = fit.errors.before;
  if (before.failed == std::ssize(before.rows))
    throw InputError(before.rows.at(0).run.id, before.rows[0].prediction.error);
  const std::vector<OwnObservation> observed = settle(fit);
  const auto is_fitted = [](const OwnObservation& each) {
    return std::ranges::any_of(each.run.figures,
                               [](const ObservedFigure& figure) { return figure.scatter > 0; });
  };
  if (std::ranges::none_of(observed, is_fitted))
    throw InputError(before.rows[0].run.id,
                     "has no mean or median of TTFT, TPOT or ITL, and no throughput; give a result "
                     "with one of those");
  show(2.0 / 3);
  if (observed.size() > 1) fit.errors.held_out = hold_out_own(fit.errors.fitted, observed);
  return fit;
}

Validation after_one_run(const Validation& before, const Progress& progress) {
  std::map<std::string, std::vector<const ValidatedRun*>> by_series;
  for (const ValidatedRun& row : before.rows) {
    if (row.prediction.error.empty()) by_series[row.run.series].push_back(&row);
  }
  std::erase_if(by_series, [](const auto& each) { return each.second.size() < 2; });
  if (by_series.empty())
    throw InputError("--after-one-run", "needs a series of two runs or more; add some");
  std::vector<std::vector<MeasuredRun>> others(by_series.size());
  for_each_index(others.size(), [&](std::size_t index) {
    std::vector<const ValidatedRun*> rows =
        std::next(by_series.begin(), static_cast<std::ptrdiff_t>(index))->second;
    std::ranges::stable_sort(rows, {},
                             [](const ValidatedRun* row) { return row->run.measured[kTpotMean]; });
    const ValidatedRun* middle = rows[rows.size() / 2];
    OwnFit fit{.errors = {.before = {.rows = {*middle}}}};
    settle(fit);
    for (const ValidatedRun* row : rows) {
      if (row != middle) others[index].push_back(under(row->run, fit.own));
    }
  });
  std::vector<MeasuredRun> runs;
  for (std::vector<MeasuredRun>& each : others) std::ranges::move(each, std::back_inserter(runs));
  Validation validation = validate(std::move(runs), {}, progress);
  validation.held_out = before.held_out;
  validation.held_out_by = before.held_out_by;
  validation.warnings.emplace_back(
      "Each series was first fitted to its middle run. These are its other runs.");
  return validation;
}

}  // namespace moesim::detail
