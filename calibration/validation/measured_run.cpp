#include "calibration/validation/measured_run.hpp"

namespace moesim {

Scenario with_costs(const MeasuredRun& run, const EngineCosts& costs) {
  if (!run.scenario) invariant_broken("a run without a scenario was simulated");
  Scenario scenario = *run.scenario;
  for (const auto& each : detail::pools_of(scenario.deployment)) {
    if (each.pool->profile) each.pool->profile->engine_costs = costs;
  }
  const Experts& experts = scenario.model.experts;
  if (run.random_tokens && experts.count > 0) {
    scenario.routing.load_cv =
        costs.random_token_skew * typical_load_cv(experts.count, experts.top_k);
  }
  return scenario;
}

const EngineCosts& costs_of(const Scenario& resolved) {
  return profile_of(resolved.deployment.pool).engine_costs;
}

}  // namespace moesim
