#include "sim/scenario/unused_keys.hpp"

#include <fmt/core.h>

#include "sim/scenario/engine_defaults.hpp"
#include "sim/scenario/unused_key_rules.hpp"

namespace moesim::detail {
namespace {

void warn_of_other_setups(const Scenario& scenario, Warnings& warnings) {
  const std::string_view engine = name_of(kEngines, scenario.deployment.engine);
  const auto check_profile = [&](const Pool& pool, std::string_view key) {
    const Profile& profile = profile_of(pool);
    const Gpu& gpu = scenario.node_of(pool).gpu;
    if (profile.gpu != gpu.name && profile.gpu != default_profile(gpu, engine).gpu) {
      warnings.push_back(
          fmt::format("{}.profile was measured on {}, not {}. Remove it to take the built-in one.",
                      key, profile.gpu, gpu.name));
    }
    if (profile.engine == engine) return;
    warnings.push_back(fmt::format(
        "{0}.profile is for {1}, so the times are {1}'s and not {2}'s. Remove it to take {2}'s.",
        key, profile.engine, engine));
  };
  for (const auto& each : pools_of(scenario.deployment)) check_profile(*each.pool, each.key);
  if (std::string unknown = unknown_release_warning(scenario.deployment); !unknown.empty())
    warnings.push_back(std::move(unknown));
  for (const std::string& key : scenario.carried_over) {
    warnings.push_back(
        fmt::format("{} was given for {}, and is kept. Give it again beside that change.", key,
                    key.starts_with("deployment.") ? "another engine, where it has another meaning"
                                                   : "another GPU, so it is that GPU's price"));
  }
}

}  // namespace

Warnings unused_key_warnings(const Result& result, bool searching) {
  const Scenario& scenario = result.scenario;
  UnusedKeys unused;
  warn_of_other_setups(scenario, unused.warnings);
  find_unused_in_model(scenario, unused);
  find_unused_in_vision(scenario, unused);
  find_unused_in_phase(result, unused);
  find_unused_in_release(scenario, searching, unused);
  find_unused_in_prefixes(result, unused);
  find_unused_in_balancer(scenario.deployment, unused);
  find_unused_in_routing(scenario, unused);
  find_unused_in_evidence(scenario, searching, unused);
  find_unused_in_workload(scenario, unused);
  find_unused_in_cost(scenario, searching, unused);
  if (!searching) {
    find_unused_in_layout(scenario, unused);
    find_unused_in_offload(result, unused);
    find_unused_in_faults(result, unused);
    find_unused_in_run(result, unused);
  }
  return unused.warnings;
}

}  // namespace moesim::detail
