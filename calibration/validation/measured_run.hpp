#pragma once

#include <array>
#include <optional>
#include <string>

#include "calibration/validation/release.hpp"
#include "sim/result.hpp"

namespace moesim {

// A figure that a serving benchmark reports.
struct Metric {
  std::string_view column;
  double (*of)(const Result&);
};

inline constexpr std::array<Metric, 7> kMetrics{{
    {"output_tokens_per_s", [](const Result& r) { return r.throughput.output_tokens_per_s; }},
    {"input_tokens_per_s", [](const Result& r) { return r.throughput.input_tokens_per_s; }},
    {"ttft_mean_ms", [](const Result& r) { return r.latency_ms.ttft.mean; }},
    {"ttft_p99_ms", [](const Result& r) { return r.latency_ms.ttft.p99; }},
    {"tpot_mean_ms", [](const Result& r) { return r.latency_ms.tpot.mean; }},
    {"tpot_p99_ms", [](const Result& r) { return r.latency_ms.tpot.p99; }},
    {"e2e_mean_ms", [](const Result& r) { return r.latency_ms.e2e.mean; }},
}};

enum MetricIndex { kOutputRate, kInputRate, kTtftMean, kTtftP99, kTpotMean, kTpotP99, kE2eMean };

using Figures = std::array<std::optional<double>, kMetrics.size()>;

// One benchmark run of a real engine, and the scenario that repeats it.
struct MeasuredRun {
  std::string id;
  std::string series;
  std::optional<Scenario> scenario;  // resolved; absent if the run cannot be simulated
  std::string error;                 // and then why
  std::size_t release = 0;           // in kReleases
  bool random_tokens = false;        // its prompts were random, so its skew is the engine costs'
  Figures measured;
  std::vector<std::string> unread_columns = {};  // that its row fills
  Warnings warnings = {};                        // of what else the scenario does not repeat
};

// The run's scenario as it is under other engine costs.
Scenario with_costs(const MeasuredRun& run, const EngineCosts& costs);
const EngineCosts& costs_of(const Scenario& resolved);

}  // namespace moesim
