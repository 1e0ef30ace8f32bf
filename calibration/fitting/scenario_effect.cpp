#include "calibration/fitting/scenario_effect.hpp"

#include <fmt/core.h>

#include "sim/metrics/power.hpp"
#include "sim/simulate.hpp"

namespace moesim::detail {

ScenarioEffect effect_on(const Scenario& resolved, const Profile& profile) {
  Scenario changed = resolved;
  for (const auto& each : pools_of(changed.deployment)) {
    if (!each.pool->node) each.pool->profile = profile;
  }
  const Result before = simulate(resolved);
  const Result after = simulate(changed);
  ScenarioEffect effect{resolved.name};
  const auto add = [&](std::string name, auto of) {
    effect.figures.push_back({std::move(name), of(before), of(after)});
  };
  add("latency_ms.ttft.p95", [](const Result& run) { return run.latency_ms.ttft.p95; });
  add("latency_ms.tpot.mean", [](const Result& run) { return run.latency_ms.tpot.mean; });
  add("latency_ms.tpot.p95", [](const Result& run) { return run.latency_ms.tpot.p95; });
  add("throughput.output_tokens_per_s",
      [](const Result& run) { return run.throughput.output_tokens_per_s; });
  add("watts_per_gpu", mean_gpu_watts);
  return effect;
}

Scenario example_on(const Cluster& cluster, const Profile& profile) {
  const bool of_fabric = profile.node_scales && profile.node_scales->network != 1;
  Scenario scenario = parse_scenario(
      R"({"model": "qwen3-30b-a3b", "cluster": {"node": "hgx-h100"},
          "workload": {"concurrency": 32, "requests": 128, "input_tokens": 2048, "output_tokens": {"uniform": [100, 400]}}})",
      {"deployment.engine=" + profile.engine, of_fabric ? "deployment.dp=16" : "deployment.tp=4"});
  const int gpus = std::max(scenario.deployment.pool.tp, scenario.deployment.pool.dp);
  scenario.cluster = cluster;
  scenario.cluster.nodes = ceil_div(gpus, cluster.node.gpus);
  scenario.name =
      fmt::format("qwen3-30b-a3b on {} {} with 32 clients", gpus, cluster.node.gpu.name);
  return resolve(scenario);
}

}  // namespace moesim::detail
