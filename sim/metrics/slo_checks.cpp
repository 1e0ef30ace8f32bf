#include "sim/metrics/slo_checks.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace moesim {
namespace {

std::map<std::string, double> slo_values(const Result& result) {
  const RequestCounts& requests = result.requests;
  std::map<std::string, double> values{
      {"drop_rate", result.routing.drop_rate},
      {"rejected_share",
       static_cast<double>(requests.rejected) / std::max<double>(1, requests.arrived)},
      {"memory_gb_per_gpu", result.memory.peak_gb_per_gpu},
      {"usd_per_million_output_tokens", result.cost.usd_per_million_output_tokens},
      {"output_tokens_per_s", result.throughput.output_tokens_per_s}};
  const Latencies& latency = result.latency_ms;
  for (const auto& [name, summary] : {std::pair{"ttft", latency.ttft},
                                      {"tpot", latency.tpot},
                                      {"itl", latency.itl},
                                      {"e2e", latency.e2e}}) {
    for (const auto& [statistic, value] : {std::pair{"mean", summary.mean},
                                           {"p50", summary.p50},
                                           {"p95", summary.p95},
                                           {"p99", summary.p99},
                                           {"max", summary.max}}) {
      values[fmt::format("{}_{}_ms", name, statistic)] = value;
    }
  }
  return values;
}

}  // namespace

SloResult check_slo(const Slo& slo, const Result& result) {
  SloResult outcome;
  if (slo.limits.empty()) return outcome;
  outcome.met = !result.overloaded && !result.interrupted && result.requests.completed > 0;
  auto limits = slo.limits;
  if (result.requests.rejected > 0) limits.try_emplace("rejected_share", 0);
  const std::map<std::string, double> values = slo_values(result);
  for (const SloKey& key : slo_keys()) {
    const auto limit = limits.find(key.name);
    if (limit == limits.end()) continue;
    const double value = values.at(key.name);
    const bool met = key.floor ? value >= limit->second : value <= limit->second;
    outcome.checks.push_back({key.name, limit->second, value, key.floor, met});
    outcome.met = outcome.met && met;
  }
  return outcome;
}

double slo_pressure(const SloCheck& check) {
  constexpr double kTiny = 1e-12;
  return check.floor ? check.limit / (check.value + kTiny) : check.value / (check.limit + kTiny);
}

const SloCheck* tightest_check(const SloResult& slo) {
  const auto tightest = std::max_element(
      slo.checks.begin(), slo.checks.end(),
      [](const auto& a, const auto& b) { return slo_pressure(a) < slo_pressure(b); });
  return tightest == slo.checks.end() ? nullptr : &*tightest;
}

}  // namespace moesim
