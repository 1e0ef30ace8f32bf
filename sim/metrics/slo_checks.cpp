#include "sim/metrics/slo_checks.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "sim/steady/timescales.hpp"

namespace moesim {
namespace {

using SloValues = std::map<std::string, double>;

// `owner` is empty, or a class's name and a dot.
void add_latencies(std::string_view owner, const Latencies& latency, SloValues& values) {
  for (const auto& [name, summary] : {std::pair{"ttft", latency.ttft},
                                      {"tpot", latency.tpot},
                                      {"itl", latency.itl},
                                      {"e2e", latency.e2e}}) {
    for (const auto& [statistic, value] : {std::pair{"mean", summary.mean},
                                           {"p50", summary.p50},
                                           {"p95", summary.p95},
                                           {"p99", summary.p99},
                                           {"max", summary.max}}) {
      values[fmt::format("{}{}_{}_ms", owner, name, statistic)] = value;
    }
  }
}

SloValues service_values(const Latencies& latency, double drop_rate, double rejected_share) {
  SloValues values{{"drop_rate", drop_rate}, {"rejected_share", rejected_share}};
  add_latencies("", latency, values);
  return values;
}

// Those of the limits that `values` has a value for.
std::vector<SloCheck> checks_against(const Slo& slo, const SloValues& values) {
  auto limits = slo.limits;
  if (!limits.empty() && values.at("rejected_share") > 0) limits.try_emplace("rejected_share", 0);
  std::vector<SloCheck> checks;
  for (const SloKey& key : slo_keys()) {
    const auto limit = limits.find(key.name);
    const auto value = values.find(key.name);
    if (limit == limits.end() || value == values.end()) continue;
    const bool met = key.floor ? value->second >= limit->second : value->second <= limit->second;
    checks.push_back({key.name, limit->second, value->second, key.floor, met});
  }
  for (const auto& [key, limit] : limits) {
    if (detail::limited_class(key).empty() || !values.contains(key)) continue;
    checks.push_back({key, limit, values.at(key), false, values.at(key) <= limit});
  }
  return checks;
}

std::vector<SloCheck> whole_run_checks(const Slo& slo, const Result& result) {
  const RequestCounts& requests = result.requests;
  SloValues values = service_values(result.latency_ms, result.routing.drop_rate,
                                    static_cast<double>(requests.rejected - requests.cancelled) /
                                        std::max<double>(1, requests.arrived - requests.cancelled));
  for (const GroupResult& each : result.classes)
    add_latencies(each.name + ".", {.ttft = each.ttft_ms, .tpot = each.tpot_ms, .e2e = each.e2e_ms},
                  values);
  values.insert({{"memory_gb_per_gpu", result.memory.peak_gb_per_gpu},
                 {"usd_per_million_output_tokens", result.cost.usd_per_million_output_tokens},
                 {"output_tokens_per_s", result.throughput.output_tokens_per_s}});
  return checks_against(slo, values);
}

// A whole run's rates count the time that it takes to fill and to drain.
std::vector<SloCheck> rate_checks(const Slo& slo, const SteadyState& steady) {
  std::vector<SloCheck> checks = checks_against(
      slo, {{"rejected_share", 0},
            {"usd_per_million_output_tokens", steady.cycle_usd_per_million_output_tokens.value_or(
                                                  steady.cost.usd_per_million_output_tokens)},
            {"output_tokens_per_s", steady.throughput.output_tokens_per_s}});
  std::erase_if(checks, [](const SloCheck& check) { return check.key == "rejected_share"; });
  return checks;
}

void bring_in_steady_state(const Slo& slo, const Result& result, std::vector<SloCheck>& checks) {
  const Workload& workload = result.scenario.workload;
  const SteadyState& steady = result.lasting();
  const auto take = [&](SloCheck check, bool always) {
    check.source = result.long_run ? "long_run" : "steady_state";
    const auto own = std::ranges::find(checks, check.key, &SloCheck::key);
    if (own == checks.end()) {
      checks.push_back(std::move(check));
    } else if (always || (own->met && !check.met)) {
      *own = std::move(check);
    }
  };
  for (const SloCheck& check : service_checks(slo, steady)) {
    // A greatest value grows with the length of a run, so that of another length says nothing.
    if (result.long_run && check.key.ends_with("_max_ms")) continue;
    take(check, judged_in_window(result) && check.key != "rejected_share");
  }
  if (!workload.rate_per_s && !workload.open_ended()) return;
  for (const SloCheck& check : rate_checks(slo, steady)) take(check, true);
}

}  // namespace

bool judged_in_window(const Result& result) {
  return result.scenario.workload.open_ended() && result.steady_state.reached &&
         !detail::has_one_off_events(result.scenario);
}

const Latencies& judged_latencies(const Result& result) {
  return judged_in_window(result) ? result.steady_state.latency_ms : result.latency_ms;
}

std::vector<SloCheck> service_checks(const Slo& slo, const SteadyState& steady) {
  SloValues values = service_values(steady.latency_ms, steady.drop_rate, steady.rejected_share);
  SloValues errors = service_values(steady.error_ms, steady.drop_rate_error, 0);
  for (const ClassLatencies& each : steady.classes) {
    add_latencies(each.name + ".", each.latency_ms, values);
    add_latencies(each.name + ".", each.error_ms, errors);
  }
  std::vector<SloCheck> checks = checks_against(slo, values);
  for (SloCheck& check : checks) check.error = errors.at(check.key);
  return checks;
}

SloResult check_slo(const Slo& slo, const Result& result) {
  SloResult outcome;
  if (slo.limits.empty()) return outcome;
  outcome.checks = whole_run_checks(slo, result);
  // A trace's quiet start is part of it, and no warm-up.
  if (result.lasting().reached && (result.long_run || !result.scenario.workload.replayed()))
    bring_in_steady_state(slo, result, outcome.checks);
  outcome.met = !result.overloaded && !result.interrupted && result.requests.completed > 0 &&
                std::ranges::all_of(outcome.checks, &SloCheck::met);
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
