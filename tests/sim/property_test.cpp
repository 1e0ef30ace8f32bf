#include <cstdlib>
#include <nlohmann/json.hpp>

#include "core/fields.hpp"
#include "core/random.hpp"
#include "tests/sim/mechanisms.hpp"
#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

constexpr const char* kRecurringFaults = R"("faults": {"events": [
    {"kind": "gpu", "duration_s": 0.2, "mean_interval_s": 1},
    {"kind": "nic", "duration_s": 0.1, "mean_interval_s": 2}]})";
constexpr const char* kRecurringSlowdowns = R"("faults": {"heartbeat_timeout_s": 0.1, "events": [
    {"kind": "nvlink", "slowdown": 4, "duration_s": 0.2, "mean_interval_s": 0.2},
    {"kind": "out_of_memory", "mean_interval_s": 1},
    {"kind": "expert", "duration_s": 0.2, "mean_interval_s": 0.5}]})";

// A few mechanisms at random, in either fidelity, and half the time with too little memory.
std::optional<Scenario> random_scenario(int seed, std::string& names) {
  Rng rng = Seed(seed).stream("test");
  Changes changes{kMechanismBase, R"("model": {"layers": 2}, "workload": {"requests": 80})"};
  for (auto count = 2 + rng.below(5); count > 0; --count) {
    const Mechanism& mechanism = kMechanisms[rng.below(kMechanisms.size())];
    changes.emplace_back(mechanism.change);
    names += std::string(" ") + mechanism.name;
  }
  if (seed % 4 == 0) {
    changes.emplace_back(
        R"("deployment": {"prefill": {"tp": 2, "replicas": 2}}, "cluster": {"nodes": 8})");
    changes.emplace_back(rng.chance(0.5) ? kRecurringFaults : kRecurringSlowdowns);
    names += " split_pools_with_faults";
  }
  if (seed % 3 == 0) changes.emplace_back(R"("cluster": {"node": "h100-nvl", "fabric": "ib-edr"})");
  try {
    Scenario scenario = toy(changes);
    scenario.seed = seed;
    scenario.fidelity = rng.chance(0.5) ? Fidelity::kExact : Fidelity::kFast;
    if (rng.chance(0.5)) scenario.deployment.pool.max_batch_tokens = 256;
    if (rng.chance(0.5) && !scenario.deployment.prefill) scenario = with_kv_tokens(scenario, 512);
    return resolve(scenario);
  } catch (const InputError&) {
    return {};
  }
}

void expect_conserved(const Watched& run) {
  const Result& result = run.result;
  const Scenario& scenario = result.scenario;
  EXPECT_EQ(result.requests.arrived, 80);
  EXPECT_EQ(result.requests.completed + result.requests.rejected, 80);
  std::int64_t output = 0;
  for (const Watched::Served& served : run.requests) {
    output += served.ending == Ending::kCompleted ? served.request.output_tokens : 0;
  }
  EXPECT_EQ(result.tokens.output, output);

  double tokens = 0;
  for (const StepRecord& step : run.steps) {
    tokens += step.tokens;
    EXPECT_LE(step.tokens, run.token_budget(step));
  }
  if (!scenario.routing.progressive_sparsity_steps) {
    EXPECT_NEAR(result.routing.assignments - result.counters.soft_selections, tokens * 2 * 2, 1);
  }
  EXPECT_LE(result.routing.dropped, result.routing.assignments);
  EXPECT_TRUE(scenario.capacity || !scenario.faults.events.empty() ||
              scenario.placement.residency || result.routing.dropped == 0);
  // That every block came back is checked by the simulator itself.
  EXPECT_LE(result.memory.kv_peak_gb, result.memory.kv_capacity_gb);
  EXPECT_LE(result.memory.peak_gb_per_gpu, result.memory.gpu_gb);
}

void expect_shares_within_one(const Json& value, const std::string& key) {
  if (value.is_structured()) {
    for (const auto& member : value.items()) {
      if (member.key() != "scenario")
        expect_shares_within_one(member.value(), value.is_array() ? key : member.key());
    }
  } else if (key.ends_with("_share") || key.ends_with("_rate") || key == "capacity_used") {
    EXPECT_THAT(value.get<double>(), testing::AllOf(testing::Ge(0), testing::Le(1 + 1e-9))) << key;
  }
}

// The time between steps is never negative, so the sum is too large if any step is counted twice.
void expect_whole_shares(const Result& result) {
  const Json document = Json::parse(to_json_text(result));
  expect_shares_within_one(document, "");
  double parts_ms = 0;
  for (const Json& part : document["time_ms"]) {
    EXPECT_GE(part.get<double>(), -1e-6);
    parts_ms += part.get<double>();
  }
  EXPECT_NEAR(parts_ms, result.latency_ms.e2e.mean, 1e-6 * parts_ms);
  const Deployment& deployment = result.scenario.deployment;
  if (!deployment.prefill && !deployment.offloads_kv() && deployment.pool.pp == 1 &&
      result.incidents.empty() && result.requests.preemptions == 0 &&
      !result.scenario.controls.spare_capacity_fill) {
    EXPECT_LT(in_ms(result.between_steps), 1e-4 * parts_ms);
  }
}

// No token comes sooner than its GPUs can read the attention weights, one step for each draft run.
void expect_causal(const Watched& run) {
  const Scenario& scenario = run.result.scenario;
  const double floor_s = 2 * 2 * 2048.0 * (2048 + 512) * 2 / scenario.deployment.pool.tp / 3350e9;
  for (const Watched::Served& served : run.requests) {
    if (served.ending != Ending::kCompleted) continue;
    const int steps = (served.request.output_tokens - 1) / (1 + scenario.deployment.draft_tokens());
    EXPECT_GE(served.first_token_s, in_seconds(served.request.arrival) + floor_s);
    EXPECT_GE(served.end_s, served.first_token_s + steps * floor_s);
  }
  std::map<GpuId, Duration> last_start;
  for (const StepRecord& step : run.steps)
    EXPECT_LE(std::exchange(last_start[step.first_gpu], step.start), step.start);
}

TEST(AnyMixOfMechanisms, ConservesRequestsAssignmentsAndMemoryAndRepeatsItself) {
  const char* wanted = std::getenv("MOESIM_PROPERTY_RUNS");
  const int runs = wanted != nullptr ? std::stoi(wanted) : 120;
  int valid = 0;
  for (int seed = 0; seed < runs; ++seed) {
    std::string names = "seed " + std::to_string(seed) + ":";
    const std::optional<Scenario> scenario = random_scenario(seed, names);
    if (!scenario) continue;
    SCOPED_TRACE(names);
    ++valid;
    const Watched run(*scenario);
    expect_conserved(run);
    expect_causal(run);
    expect_whole_shares(run.result);
    // Unwatched this time, and from the text that the result holds.
    Result first = run.result;
    Result again = simulate_as_given(parse_scenario(to_json_text(first.scenario)));
    EXPECT_TRUE(to_json_text(first) == to_json_text(again));
    if (seed % 10 != 0) continue;
    // The longer run that judges it changes none of its own figures.
    const Result judged = simulate(*scenario);
    expect_whole_shares(judged);
    EXPECT_EQ(judged.latency_ms.e2e.mean, first.latency_ms.e2e.mean);
  }
  EXPECT_GT(valid, runs * 3 / 4);
}

TEST(FasterHardware, NeverSlowsALoneRequest) {
  using Upgrade = void (*)(Cluster&);
  const std::array<Upgrade, 5> upgrades{[](Cluster& c) { c.node.gpu.memory_gb_per_s *= 1.5; },
                                        [](Cluster& c) { c.node.gpu.bf16_tflops *= 1.5; },
                                        [](Cluster& c) { c.node.nvlink_gb_per_s *= 1.5; },
                                        [](Cluster& c) { c.node.pcie_gb_per_s *= 1.5; },
                                        [](Cluster& c) { c.fabric.gbit_per_s *= 1.5; }};
  for (int seed = 0; seed < 30; ++seed) {
    std::string names = "seed " + std::to_string(seed) + ":";
    std::optional<Scenario> scenario = random_scenario(seed, names);
    // A fault at a set time may strike a request that a slower one would have met later.
    if (!scenario || !scenario->faults.events.empty()) continue;
    scenario->workload.requests = 1;
    const double before = simulate_as_given(*scenario).latency_ms.e2e.max;
    upgrades[seed % upgrades.size()](scenario->cluster);
    EXPECT_LE(simulate_as_given(*scenario).latency_ms.e2e.max, before * (1 + 1e-6)) << names;
  }
}

}  // namespace
}  // namespace moesim
