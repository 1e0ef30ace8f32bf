#include "calibration/fitting/held_out.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "calibration/fitting/least_squares.hpp"
#include "core/lines.hpp"
#include "core/statistics.hpp"

namespace moesim {
namespace {

constexpr int kFolds = 5;
constexpr std::size_t kMinShapes = 4;
constexpr double kOutlierScale = 0.15;  // a log error beyond this counts less
constexpr double kPull = 0.1;           // moving a number by a factor of e costs one 10% error

// Deals the distinct labels out to the folds, in sorted order.
template <class Label>
std::vector<int> deal(const std::vector<Label>& labels) {
  std::map<Label, int> folds;
  for (const Label& label : labels) folds[label];
  int next = 0;
  for (auto& entry : folds) entry.second = next++ % kFolds;
  std::vector<int> dealt;
  dealt.reserve(labels.size());
  for (const Label& label : labels) dealt.push_back(folds[label]);
  return dealt;
}

template <class Label>
std::vector<Label> column_of(const std::vector<const Sample*>& samples, Label Sample::*member) {
  std::vector<Label> labels;
  labels.reserve(samples.size());
  for (const Sample* sample : samples) labels.push_back(sample->*member);
  return labels;
}

std::vector<std::pair<double, std::string>> points_of(const std::vector<const Sample*>& samples) {
  std::vector<std::pair<double, std::string>> points;
  points.reserve(samples.size());
  for (const Sample* sample : samples) points.emplace_back(sample->size, sample->shape);
  return points;
}

template <class Label>
std::size_t distinct(const std::vector<Label>& labels) {
  return std::set<Label>(labels.begin(), labels.end()).size();
}

std::vector<double> fit_without(const TimingProblem& problem, const std::vector<int>& folds,
                                int left_out) {
  std::vector<std::size_t> free;
  std::vector<double> start;
  std::vector<Range> bounds;
  for (std::size_t i = 0; i < problem.start.size(); ++i) {
    if (problem.start[i] == 0) continue;
    free.push_back(i);
    start.push_back(problem.start[i]);
    bounds.push_back(problem.bounds[i]);
  }
  const auto all_values = [&](const std::vector<double>& chosen) {
    std::vector<double> values = problem.start;
    for (std::size_t i = 0; i < free.size(); ++i) values[free[i]] = chosen[i];
    return values;
  };
  const Residuals residuals = [&](const std::vector<double>& chosen) {
    const std::vector<Seconds> times = problem.predict(all_values(chosen));
    std::vector<double> errors;
    for (std::size_t i = 0; i < times.size(); ++i) {
      if (folds[i] == left_out) continue;
      errors.push_back(softened(std::log(times[i] / problem.samples[i]->time), kOutlierScale));
    }
    for (std::size_t i = 0; i < free.size(); ++i) {
      errors.push_back(kPull * std::log(chosen[i] / start[i]));
    }
    return errors;
  };
  return all_values(least_squares(residuals, start, bounds, {.tolerance = 1e-5}));
}

double four_digits(double value) { return parse_number(fmt::format("{:.4g}", value)).value_or(0); }

}  // namespace

bool enough_to_fit(const std::vector<const Sample*>& samples) {
  constexpr std::size_t kMinSizes = 3;
  return distinct(points_of(samples)) >= kMinPoints &&
         distinct(column_of(samples, &Sample::size)) >= kMinSizes;
}

TimingSolution solve_timings(const TimingProblem& problem) {
  const std::vector<std::string> shapes = column_of(problem.samples, &Sample::shape);
  TimingSolution solution{.errors = std::vector<double>(shapes.size()),
                          .whole_shapes = distinct(shapes) >= kMinShapes};
  const std::vector<int> folds =
      solution.whole_shapes ? deal(shapes) : deal(column_of(problem.samples, &Sample::size));
  std::vector<double> corrected = solution.errors;
  for (const int fold : std::set<int>(folds.begin(), folds.end())) {
    const std::vector<double> values = fit_without(problem, folds, fold);
    std::vector<bool> seen(folds.size());
    for (std::size_t i = 0; i < seen.size(); ++i) seen[i] = folds[i] != fold;
    const auto note = [&](const std::vector<Seconds>& times, std::vector<double>& errors) {
      for (std::size_t i = 0; i < times.size(); ++i) {
        if (!seen[i]) errors[i] = std::abs(times[i] / problem.samples[i]->time - 1);
      }
    };
    note(problem.predict(values), solution.errors);
    if (problem.predict_corrected) note(problem.predict_corrected(values, seen), corrected);
  }
  // A correction is for the shapes that were timed. It stays unless it harms those between them.
  solution.corrected = problem.predict_corrected && mean(corrected) <= mean(solution.errors);
  if (solution.corrected) solution.errors = corrected;
  solution.values = fit_without(problem, folds, kFolds);
  for (double& value : solution.values) value = four_digits(value);
  return solution;
}

}  // namespace moesim
