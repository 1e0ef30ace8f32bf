#include "reports/wording.hpp"

#include <fmt/format.h>

#include <cmath>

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
      "{}; {}, {}", text, name_of(kEngines, deployment.engine),
      name_of(kDtypes, deployment.weight_dtype.value_or(weight_dtype(scenario.model))));
}

std::string check_text(const SloCheck& check) {
  const char* within = check.floor ? ">=" : "<=";
  const char* beyond = check.floor ? "<" : ">";
  return fmt::format("{} {} {} {}", check.key, figure(check.value), check.met ? within : beyond,
                     figure(check.limit));
}

std::string verdict_text(const Result& result) {
  const RequestCounts& requests = result.requests;
  const std::string served =
      fmt::format("{} of {} requests served", figure(static_cast<double>(requests.completed)),
                  figure(static_cast<double>(requests.arrived)));
  if (result.interrupted)
    return fmt::format("STOPPED EARLY: {}; these figures are partial.", served);
  if (result.overloaded) {
    return fmt::format("OVERLOADED: it serves {} requests/s, and the queue keeps growing.",
                       figure(result.throughput.requests_per_s));
  }
  if (result.slo.checks.empty()) return fmt::format("{}; no SLO is set.", served);
  if (result.slo.met) return fmt::format("SLO MET: {}.", served);
  std::vector<std::string> missed;
  for (const SloCheck& check : result.slo.checks) {
    if (!check.met) missed.push_back(check_text(check));
  }
  if (missed.empty()) missed.push_back(served);
  return fmt::format("SLO MISSED: {}.", fmt::join(missed, "; "));
}

}  // namespace moesim
