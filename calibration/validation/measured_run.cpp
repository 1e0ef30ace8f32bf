#include "calibration/validation/measured_run.hpp"

#include <fmt/core.h>

namespace moesim {

Scenario with_costs(const MeasuredRun& run, const EngineCosts& costs) {
  if (!run.scenario) invariant_broken("a run without a scenario was simulated");
  Scenario scenario = *run.scenario;
  for (const auto& each : detail::pools_of(scenario.deployment)) {
    if (each.pool->profile) each.pool->profile->engine_costs = costs;
  }
  const Experts& experts = scenario.model.experts;
  // Costs that take no evidence have their own account of random prompts.
  if (run.random_tokens && experts.count > 0 && !costs.takes_evidence) {
    scenario.workload.prompts = PromptKind::kText;
    scenario.routing = {.load_cv = costs.random_token_skew *
                                   typical_load_cv(experts.count, experts.top_k)};
  }
  return scenario;
}

std::string shape_of(const Model& model) {
  return fmt::format("{}-{}x{}", model.family.empty() ? model.name : model.family,
                     model.layers.size(), model.hidden);
}

std::string family_of(const Scenario& resolved) {
  const Deployment& deployment = resolved.deployment;
  const Pool& pool = deployment.pool;
  const Workload& workload = resolved.workload;
  const bool online = workload.concurrency || workload.rate_per_s || !workload.trace.empty();
  const std::string_view kind = deployment.prefill ? "split" : (online ? "online" : "offline");
  return fmt::format("{}/{}/{}/tp{}dp{}ep{}/{}", shape_of(resolved.model),
                     resolved.cluster.node.gpu.name, name_of(kEngines, deployment.engine), pool.tp,
                     pool.dp, pool.ep, kind);
}

const EngineCosts& costs_of(const Scenario& resolved) {
  return profile_of(resolved.deployment.pool).engine_costs;
}

}  // namespace moesim
