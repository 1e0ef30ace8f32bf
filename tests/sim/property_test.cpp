#include <cstdlib>

#include "core/fields.hpp"
#include "core/random.hpp"
#include "tests/sim/mechanisms.hpp"
#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

// A few mechanisms at random, in either fidelity, and half the time with too little memory.
std::optional<Scenario> random_scenario(int seed, std::string& names) {
  Rng rng = Seed(seed).stream("test");
  Changes changes{kMechanismBase, R"("model": {"layers": 2}, "workload": {"requests": 80})"};
  for (auto count = 2 + rng.below(5); count > 0; --count) {
    const Mechanism& mechanism = kMechanisms[rng.below(kMechanisms.size())];
    changes.emplace_back(mechanism.change);
    names += std::string(" ") + mechanism.name;
  }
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
    EXPECT_LE(step.tokens, 8192 * step.pool->dp);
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
  EXPECT_TRUE(std::ranges::is_sorted(run.steps, {}, &StepRecord::start));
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
    // Unwatched this time, and from the text that the result holds.
    Result first = run.result;
    Result again = simulate(parse_scenario(to_json_text(first.scenario)));
    EXPECT_TRUE(to_json_text(first) == to_json_text(again));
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
    const double before = simulate(*scenario).latency_ms.e2e.max;
    upgrades[seed % upgrades.size()](scenario->cluster);
    EXPECT_LE(simulate(*scenario).latency_ms.e2e.max, before * (1 + 1e-6)) << names;
  }
}

}  // namespace
}  // namespace moesim
