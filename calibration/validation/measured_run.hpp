#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "calibration/validation/release.hpp"
#include "sim/intervals.hpp"
#include "sim/metrics/power.hpp"
#include "sim/scenario/logged_capacity.hpp"

namespace moesim {

// A figure that a serving benchmark reports.
struct Metric {
  std::string_view column;
  double (*of)(const Result&);
  detail::FigureType type = {};
};

namespace detail {

template <Summary Latencies::*kLatency, double Summary::*kStatistic>
double latency_figure(const Result& result) {
  return result.latency_ms.*kLatency.*kStatistic;
}

template <std::vector<double> Detail::*kQuantiles>
double p90_figure(const Result& result) {
  return (result.detail.*kQuantiles)[90];
}

constexpr auto all_metrics() {
  using enum FigureKind;
  using L = Latencies;
  using S = Summary;
  return std::to_array<Metric>({
      {"output_tokens_per_s",
       [](const Result& r) { return r.throughput.output_tokens_per_s; },
       {kRate}},
      {"input_tokens_per_s",
       [](const Result& r) { return r.throughput.input_tokens_per_s; },
       {kRate}},
      {"ttft_mean_ms", latency_figure<&L::ttft, &S::mean>, {kTtft}},
      {"ttft_p99_ms", latency_figure<&L::ttft, &S::p99>, {kTtft, true}},
      {"tpot_mean_ms", latency_figure<&L::tpot, &S::mean>, {kTpot}},
      {"tpot_p99_ms", latency_figure<&L::tpot, &S::p99>, {kTpot, true}},
      {"e2e_mean_ms", latency_figure<&L::e2e, &S::mean>, {kE2e}},
      {"ttft_p50_ms", latency_figure<&L::ttft, &S::p50>, {kTtft}},
      {"ttft_p90_ms", p90_figure<&Detail::ttft_ms>, {kTtft, true}},
      {"ttft_p95_ms", latency_figure<&L::ttft, &S::p95>, {kTtft, true}},
      {"tpot_p50_ms", latency_figure<&L::tpot, &S::p50>, {kTpot}},
      {"tpot_p90_ms", p90_figure<&Detail::tpot_ms>, {kTpot, true}},
      {"tpot_p95_ms", latency_figure<&L::tpot, &S::p95>, {kTpot, true}},
      {"itl_mean_ms", latency_figure<&L::itl, &S::mean>, {kItl}},
      {"itl_p50_ms", latency_figure<&L::itl, &S::p50>, {kItl}},
      {"itl_p99_ms", latency_figure<&L::itl, &S::p99>, {kItl, true}},
      {"e2e_p50_ms", latency_figure<&L::e2e, &S::p50>, {kE2e}},
      {"e2e_p90_ms", p90_figure<&Detail::e2e_ms>, {kE2e, true}},
      {"e2e_p95_ms", latency_figure<&L::e2e, &S::p95>, {kE2e, true}},
      {"e2e_p99_ms", latency_figure<&L::e2e, &S::p99>, {kE2e, true}},
      {"gpu_power_w", mean_gpu_watts, {kPower}},
      {"watts_per_gpu", mean_gpu_watts, {kPower}},
      {"cached_share", [](const Result& r) { return r.prefix_hit_rate; }, {kCached}},
      {"kv_tokens", [](const Result& r) { return estimated_kv_tokens(r.scenario); }, {kCapacity}},
  });
}

}  // namespace detail

inline constexpr auto kMetrics = detail::all_metrics();

constexpr std::size_t metric_index(std::string_view column) {
  return std::ranges::find(kMetrics, column, &Metric::column) - kMetrics.begin();
}

enum MetricIndex { kOutputRate, kInputRate, kTtftMean, kTtftP99, kTpotMean, kTpotP99, kE2eMean };

using Figures = std::array<std::optional<double>, kMetrics.size()>;

// One benchmark run of a real engine, and the scenario that repeats it.
struct MeasuredRun {
  std::string id;
  std::string series;
  std::optional<Scenario> scenario;  // resolved; absent if the run cannot be simulated
  std::string error;                 // and then why
  std::size_t release = 0;           // in kReleases
  bool random_tokens = false;        // its prompts were random, which changes its routing
  Figures measured;
  std::vector<std::string> unread_columns = {};  // that its row fills
  Warnings warnings = {};                        // of what else the scenario does not repeat
  std::string family = {};                       // as its table names it, if it does
};

// The run's scenario as it is under other engine costs.
Scenario with_costs(const MeasuredRun& run, const EngineCosts& costs);
// A model's shape, whatever it is called; and that with a GPU, an engine, a decode layout and a
// kind of run.
std::string shape_of(const Model& model);
std::string family_of(const Scenario& resolved);
const EngineCosts& costs_of(const Scenario& resolved);

}  // namespace moesim
