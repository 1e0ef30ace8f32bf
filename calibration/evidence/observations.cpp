#include "calibration/evidence/observations.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace moesim::detail {
namespace {

// Null for a figure that no term moves.
TermValues PoolShares::*shares_of(const Metric& metric) {
  switch (metric.type.kind) {
    case FigureKind::kTtft:
      if (metric.type.tail) return &PoolShares::ttft_p99;
      return metric.column == "ttft_p50_ms" ? &PoolShares::ttft_p50 : &PoolShares::ttft;
    case FigureKind::kTpot:
    case FigureKind::kItl:
      return metric.column == "itl_p50_ms" ? &PoolShares::itl_p50 : &PoolShares::tpot;
    case FigureKind::kE2e:
    case FigureKind::kRate:
      return &PoolShares::e2e;
    default:
      return nullptr;
  }
}

// Assumptions, from how far a run differs when it is repeated. Each run gives one figure for its
// decoding, and its throughput says little more if it has that.
double scatter_of(std::string_view column, const MeasuredRun& run, bool split) {
  constexpr double kOfDecoding = 0.05;
  const auto has = [&](std::string_view other) {
    return run.measured[metric_index(other)].has_value();
  };
  const bool tpot = has("tpot_mean_ms") || has("tpot_p50_ms");
  // Seconds to a first token are a queue, which says more of memory and limits than of time.
  constexpr double kQueuedMs = 3000;
  const bool queued = run.measured[metric_index(column)] > kQueuedMs;
  const double ttft = (split ? 0.5 : 0.17) * (queued ? 2 : 1);
  if (column == "tpot_mean_ms") return kOfDecoding;
  if (column == "tpot_p50_ms") return has("tpot_mean_ms") ? 0 : kOfDecoding;
  if (column == "itl_p50_ms") return tpot ? 0 : 1.5 * kOfDecoding;
  if (column == "ttft_mean_ms") return ttft;
  if (column == "ttft_p50_ms") return 1.3 * ttft;
  if (column == "ttft_p99_ms") return 2.5 * ttft;
  if (column == "output_tokens_per_s" ||
      (column == "input_tokens_per_s" && !has("output_tokens_per_s")))
    return tpot ? 2.5 * kOfDecoding : kOfDecoding;
  return 0;
}

ObservedFigure observe_figure(const ValidatedRun& row, std::size_t index, double error) {
  constexpr double kMostGain = 10;
  const Metric& metric = kMetrics[index];
  const Prediction& prediction = row.prediction;
  const bool split = prediction.shares.size() > 1;
  const Interval response = prediction.responses[index];
  // Near a cliff a figure moves far, and tells that much less. Which of split pools has the queue
  // is too unsure to steer by.
  const double amplified = std::clamp((response.low + response.high) / 2, 1.0, kMostGain);
  ObservedFigure figure{index, error, split ? 1 : amplified, response,
                        scatter_of(metric.column, row.run, split) * amplified};
  if (metric.type.kind == FigureKind::kRate) figure.gain = -figure.gain;
  if (const auto member = shares_of(metric)) {
    for (const PoolShares& pool : prediction.shares) {
      for (double& share : figure.shares.emplace_back(pool.*member)) share = std::max(0.0, share);
    }
  }
  return figure;
}

}  // namespace

double ObservedRun::error(const ObservedFigure& figure, std::span<const TermValues> under) const {
  double before = 0;
  double after = 0;
  for (std::size_t pool = 0; pool < figure.shares.size(); ++pool) {
    for (std::size_t i = 0; i < term::kCount; ++i) {
      before += figure.shares[pool][i];
      after += figure.shares[pool][i] * under[pool][i] / factors[pool][i];
    }
  }
  return figure.error + (before > 0 ? figure.gain * std::log(after / before) : 0);
}

std::vector<ObservedRun> observe(const Validation& validation) {
  std::map<std::string, std::string> named_families;
  std::vector<ObservedRun> runs;
  for (std::size_t index = 0; index < validation.rows.size(); ++index) {
    const ValidatedRun& row = validation.rows[index];
    if (!row.run.scenario || !row.prediction.error.empty()) continue;
    const Scenario& scenario = *row.run.scenario;
    // Runs that a table calls one family stay one, and are one with their like in other tables.
    std::string family = family_of(scenario);
    if (!row.run.family.empty())
      family = named_families.emplace(row.run.family, family).first->second;
    ObservedRun& run = runs.emplace_back(
        ObservedRun{.row = index, .family = family, .circumstances = circumstances_of(scenario)});
    for (const auto& each : pools_of(scenario.deployment)) {
      run.factors.push_back(row.prediction.shares[run.traits.size()].factors);
      Traits& traits = run.traits.emplace_back(traits_in_use(scenario, *each.pool));
      traits.insert(traits.end(), {"family=" + family, "series=" + row.run.series});
    }
    for (std::size_t metric = 0; metric < kMetrics.size(); ++metric) {
      const double error = std::log1p(row.error(metric).value_or(-1));
      if (std::isfinite(error)) run.figures.push_back(observe_figure(row, metric, error));
    }
  }
  return runs;
}

}  // namespace moesim::detail
