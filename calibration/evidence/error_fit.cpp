#include "calibration/evidence/error_fit.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace moesim::detail {
namespace {

constexpr double kCoverage = 0.8;
// Judgements. Every source of doubt widens an interval by at least this variance; and it takes this
// many errors to set a scatter, or all the sources.
constexpr double kLeastVariance = 0.03 * 0.03;
constexpr std::size_t kFewestForScatter = 24;
constexpr std::size_t kFewestForSources = 400;

struct HeldOutRun {
  const ObservedRun* run;
  std::vector<double> doubts;  // the weight of each source
  std::vector<double> errors;  // of each figure
  double weight = 1;
  bool sets_scatters = false;

  double half_width(std::span<const double> variances) const {
    return kEightyPercent *
           std::sqrt(std::inner_product(doubts.begin(), doubts.end(), variances.begin(), 0.0));
  }
};

// The runs of a family share much of their error, so each counts for less in a large one.
void add_held_out(std::span<const Fold> folds, bool sets_scatters, std::vector<HeldOutRun>& all) {
  for (const Fold& fold : folds) {
    // A fit to less than it has to predict says little about one to everything.
    if (const EvidenceGroup* seen = fold.evidence->find({});
        seen == nullptr || seen->runs < std::ssize(fold.held_out)) {
      continue;
    }
    for (const ObservedRun* run : fold.held_out) {
      const auto kin = std::ranges::count(fold.held_out, run->family, &ObservedRun::family);
      HeldOutRun& held =
          all.emplace_back(HeldOutRun{run, {}, {}, std::pow(kin, -0.25), sets_scatters});
      for (const DoubtSource& source : doubt_sources())
        held.doubts.push_back(source.weight(run->circumstances, *fold.evidence));
      std::vector<TermValues> factors;
      for (const Traits& traits : run->traits)
        factors.push_back(term_factors(*fold.evidence, traits));
      for (const ObservedFigure& figure : run->figures)
        held.errors.push_back(run->error(figure, factors));
    }
  }
}

// The error of the run's steps: that of the figure which measures them best.
std::optional<double> step_error_of(const HeldOutRun& held) {
  std::optional<double> error;
  double least = INFINITY;
  for (std::size_t i = 0; i < held.errors.size(); ++i) {
    const ObservedFigure& figure = held.run->figures[i];
    if (figure.scatter == 0 || figure.scatter >= least ||
        kMetrics[figure.metric].type.kind == FigureKind::kTtft) {
      continue;
    }
    least = figure.scatter;
    error = std::abs(held.errors[i] / figure.gain);
  }
  return error;
}

// Quantile regression: the pinball loss is least where 80% of the errors lie inside.
std::vector<double> fit_sources(std::span<const HeldOutRun> all) {
  std::vector<std::pair<const HeldOutRun*, double>> errors;
  for (const HeldOutRun& held : all) {
    if (const std::optional<double> error = step_error_of(held)) errors.emplace_back(&held, *error);
  }
  const auto loss = [&](const std::vector<double>& variances) {
    double sum = 0;
    for (const auto& [held, error] : errors) {
      const double beyond = error - held->half_width(variances);
      sum += held->weight * beyond * (beyond > 0 ? kCoverage : kCoverage - 1);
    }
    return sum;
  };
  constexpr int kSweeps = 200;
  constexpr double kShrink = 0.97;  // of the logarithmic step, at each sweep
  std::vector<double> variances(doubt_sources().size(), 4 * kLeastVariance);
  double least = loss(variances);
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    for (std::size_t source = 0; source < variances.size(); ++source) {
      for (const double side : {1.0, -1.0}) {
        std::vector<double> tried = variances;
        tried[source] =
            std::max(kLeastVariance, tried[source] * std::exp(side * std::pow(kShrink, sweep)));
        if (const double value = loss(tried); value < least)
          std::tie(least, variances) = std::pair{value, tried};
      }
    }
  }
  return variances;
}

double rounded_variance(double variance) { return std::round(variance * 1e5) / 1e5; }

// For each kind of figure, the least scatter with which 80% of its errors lie inside.
std::vector<ErrorPart> fit_scatters(const Validation& validation, std::span<const HeldOutRun> all,
                                    std::span<const double> variances) {
  std::map<std::string, std::vector<double>> needed;
  for (const HeldOutRun& held : all) {
    const std::optional<Scenario>& scenario = validation.rows[held.run->row].run.scenario;
    if (!held.sets_scatters || !scenario) continue;
    for (std::size_t i = 0; i < held.errors.size(); ++i) {
      const ObservedFigure& figure = held.run->figures[i];
      const double error = held.errors[i];
      const double reach =
          (error > 0 ? figure.response.low : figure.response.high) * held.half_width(variances);
      for (const std::string& name : scatter_names(kMetrics[figure.metric].type, *scenario))
        needed[name].push_back(std::max(0.0, error * error - reach * reach));
    }
  }
  std::vector<ErrorPart> scatters;
  for (const auto& [name, squares] : needed) {
    if (squares.size() < kFewestForScatter && name.find(',') != name.npos) continue;
    scatters.push_back(
        {name, rounded_variance(quantile(squares, kCoverage) / (kEightyPercent * kEightyPercent))});
  }
  return scatters;
}

}  // namespace

void fit_errors(const Validation& validation, std::span<const ObservedRun> runs, Evidence& evidence,
                const Progress& progress) {
  using enum HoldOut;
  std::vector<HeldOutRun> all;
  double done = 0;
  const std::array units{kFamilies, kModels, kGpus, kLaterReleases};
  for (const HoldOut unit : units) {
    add_held_out(make_folds(validation, runs, unit), unit == kFamilies || unit == kModels, all);
    if (progress) progress(++done / units.size());
  }
  if (all.size() < kFewestForSources) {
    evidence.sources = published_evidence().sources;
    evidence.scatters = published_evidence().scatters;
    return;
  }
  const std::vector<double> variances = fit_sources(all);
  evidence.sources.clear();
  for (std::size_t i = 0; i < variances.size(); ++i)
    evidence.sources.push_back(
        {std::string(doubt_sources()[i].name), rounded_variance(variances[i])});
  evidence.scatters = fit_scatters(validation, all, variances);
}

}  // namespace moesim::detail
