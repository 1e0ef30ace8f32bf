#include "calibration/validation/measured_run.hpp"

namespace moesim {

Scenario with_costs(const MeasuredRun& run, const EngineCosts& costs) {
  if (!run.scenario) invariant_broken("a run without a scenario was simulated");
  Scenario scenario = *run.scenario;
  const auto replace = [&](Pool& pool) {
    if (pool.profile) pool.profile->engine_costs = costs;
  };
  replace(scenario.deployment.pool);
  if (scenario.deployment.prefill) replace(*scenario.deployment.prefill);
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
