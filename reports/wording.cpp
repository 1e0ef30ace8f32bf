#include "reports/wording.hpp"

#include <fmt/format.h>

#include <cmath>

#include "reports/interval_report.hpp"
#include "sim/scenario/layout.hpp"

namespace moesim {

std::string figure(double value) {
  if (std::abs(value) < 999.5) return fmt::format("{:.3g}", value);
  std::string digits = fmt::format("{:.0f}", value);
  for (auto at = std::ssize(digits) - 3; at > (value < 0 ? 1 : 0); at -= 3) digits.insert(at, ",");
  return digits;
}

std::string percent(double share) { return figure(100 * share) + "%"; }

std::string dollars(double usd) {
  if (usd < 0) return "-" + dollars(-usd);
  if (usd >= 1e6) return "$" + figure(usd / 1e6) + "M";
  return usd >= 0.1 && usd < 100 ? fmt::format("${:.2f}", usd) : "$" + figure(usd);
}

std::string time_text(double ms) { return ms < 1e4 ? figure(ms) + " ms" : figure(ms / 1e3) + " s"; }

std::string deployment_text(const Scenario& scenario) {
  const Deployment& deployment = scenario.deployment;
  const auto pool_text = [](const Pool& pool) {
    return pool.replicas > 1 ? fmt::format("{} x ({})", pool.replicas, layout_text(pool))
                             : layout_text(pool);
  };
  std::string text = pool_text(deployment.pool);
  if (deployment.prefill)
    text = fmt::format("prefill {}; decode {}", pool_text(*deployment.prefill), text);
  return fmt::format(
      "{}; {}{}, {}", text, name_of(kEngines, deployment.engine),
      deployment.engine_version.empty() ? "" : " " + deployment.engine_version,
      name_of(kDtypes, deployment.weight_dtype.value_or(weight_dtype(scenario.model))));
}

std::string check_text(const SloCheck& check) {
  const char* within = check.floor ? ">=" : "<=";
  const char* beyond = check.floor ? "<" : ">";
  return fmt::format("{} {} {} {}", check.key, figure(check.value), check.met ? within : beyond,
                     figure(check.limit));
}

namespace {

std::string overload_verdict(const Result& result) {
  const SteadyState& steady = result.lasting();
  const double sustained =
      steady.sustained_requests_per_s.value_or(result.throughput.requests_per_s);
  const std::string offered = offered_text(steady);
  const bool hidden = result.long_run && !result.steady_state.sustained_requests_per_s;
  return fmt::format("OVERLOADED: it serves {} requests/s{}, and the queue keeps growing.{}",
                     figure(sustained), offered.empty() ? "" : " of " + offered,
                     !hidden          ? ""
                     : steady.at_peak ? " This run does not stay at the peak; a run there shows it."
                                      : " This run is too short to show it; a longer one does.");
}

// How far a verdict of met, or of no overload, can be trusted.
std::string caveat(const Result& result) {
  const SteadyState& steady = result.lasting();
  if (steady.too_short) {
    return fmt::format(" TOO SHORT to tell whether that lasts{}.",
                       steady.needed_s > steady.to_s
                           ? fmt::format(": {} takes a run of {} to settle", steady.slowest,
                                         time_text(1e3 * steady.needed_s))
                           : "");
  }
  for (const SloCheck& check : result.slo.checks) {
    if (check.value + check.error > check.limit && !check.floor)
      return fmt::format(" It is too close to call: {} is within {} of {}.", check.key,
                         figure(check.error), figure(check.value));
  }
  if (steady.at_peak) return fmt::format(" It holds at {}.", offered_text(steady));
  return result.long_run && result.steady_state.too_short
             ? " This run is too short to tell, but a longer one agrees."
             : "";
}

}  // namespace

std::string offered_text(const SteadyState& steady) {
  if (!steady.offered_requests_per_s) return {};
  const std::string sessions =
      steady.sessions_per_s ? fmt::format(" ({} sessions/s)", figure(*steady.sessions_per_s)) : "";
  return fmt::format("the {} {} requests/s{}", steady.at_peak ? "daily peak of" : "offered",
                     figure(*steady.offered_requests_per_s), sessions);
}

namespace {

std::string service_verdict(const Result& result) {
  const RequestCounts& requests = result.requests;
  const std::string served =
      fmt::format("{} of {} requests served", figure(static_cast<double>(requests.completed)),
                  figure(static_cast<double>(requests.arrived)));
  if (result.interrupted)
    return fmt::format("STOPPED EARLY: {}; these figures are partial.", served);
  if (result.overloaded) return overload_verdict(result);
  if (result.slo.checks.empty()) return fmt::format("{}; no SLO is set.{}", served, caveat(result));
  if (result.slo.met) return fmt::format("SLO MET: {}.{}", served, caveat(result));
  std::vector<std::string> missed;
  bool only_later = true;
  for (const SloCheck& check : result.slo.checks) {
    if (check.met) continue;
    missed.push_back(check_text(check));
    only_later = only_later && check.source == "long_run";
  }
  if (missed.empty()) return fmt::format("SLO MISSED: {}.", served);
  const char* when = only_later ? " in a longer run" : "";
  if (result.lasting().at_peak && (only_later || !result.long_run)) when = " at the daily peak";
  return fmt::format("SLO MISSED{}: {}.", when, fmt::join(missed, "; "));
}

}  // namespace

std::string verdict_text(const Result& result) {
  const std::vector<std::string>& reasons = result.launch.reasons;
  if (reasons.empty()) return service_verdict(result) + detail::interval_caveat(result);
  return fmt::format("WOULD NOT START: {}{}. If it did: {}", reasons[0],
                     reasons.size() > 1 ? fmt::format(" (and {} more)", reasons.size() - 1) : "",
                     service_verdict(result));
}

std::string steady_text(const Result& result) {
  const SteadyState& steady = result.lasting();
  if (!steady.reached) return {};
  const auto p95 = [&](Summary Latencies::*latency) {
    return fmt::format("{} +/- {}", figure((steady.latency_ms.*latency).p95),
                       figure((steady.error_ms.*latency).p95));
  };
  const std::string figures =
      steady.throughput.images_per_s
          ? p95(&Latencies::e2e)
          : fmt::format("TTFT {}, TPOT {}", p95(&Latencies::ttft), p95(&Latencies::tpot));
  return fmt::format("from {} to {} s{}{}; P95 in ms: {}", figure(steady.from_s),
                     figure(steady.to_s), result.long_run ? " of a longer run" : "",
                     steady.at_peak ? " at the daily peak" : "", figures);
}

std::string finding_text(const Finding& finding) {
  return fmt::format("{}, because {}: {}.", finding.symptom, finding.cause, finding.evidence);
}

}  // namespace moesim
