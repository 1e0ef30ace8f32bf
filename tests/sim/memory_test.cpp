#include <fmt/format.h>

#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

using testing::HasSubstr;

TEST(Memory, KvIsSplitOverItsHeadsAndThenReplicated) {
  const auto token_bytes = [](int tp) {
    return memory_of(toy({fmt::format(R"("model": {{"attention": {{"kv_heads": 2}}}},
        "deployment": {{"tp": {}}})",
                                      tp)}))
        .footprint.of(1)
        .value;
  };
  EXPECT_EQ(token_bytes(1), kToyTokenBytes / 4);
  EXPECT_EQ(token_bytes(2), kToyTokenBytes / 8);
  EXPECT_EQ(token_bytes(8), kToyTokenBytes / 8);
}

TEST(Memory, ACacheForEachExpertTakesKTimesAsMuch) {
  EXPECT_EQ(memory_of(toy({R"("deployment": {"kv_cache": "per_expert"})"})).footprint.of(1).value,
            2 * kToyTokenBytes);
}

double more_weights(const std::string& change, const std::string& base = "") {
  return (memory_of(toy({base, change})).weights - memory_of(toy({base})).weights).value;
}

TEST(Memory, WeightsFollowThePlacement) {
  EXPECT_NEAR(more_weights(R"("placement": {"policy": "balanced", "redundant_experts": 4})",
                           R"("deployment": {"dp": 4})"),
              2 * kToyExpertBytes, 1);
  EXPECT_NEAR(more_weights(R"("placement": {"fp8_experts": {"hottest": 4}})"),
              -2 * 4 * kToyExpertBytes / 2, 1e3);
  EXPECT_NEAR(more_weights(R"("placement": {"residency": {"experts": 4}})"),
              -2 * 12 * kToyExpertBytes, 1);
  EXPECT_NEAR(more_weights(R"("deployment": {"router": {"head": "augmented"}})"),
              2 * 3 * 1024 * 16 * 2, 1);
}

TEST(Memory, ADeploymentThatDoesNotFitShowsItsTableAndALayoutThatWould) {
  const std::string message = input_error([] {
    resolve(parse_scenario(R"({"model": "deepseek-v3", "cluster": {"node": "hgx-h100"},
        "deployment": {"tp": 8}, "workload": {"requests": 1}})"));
  });
  EXPECT_THAT(message, HasSubstr("left for KV"));
  EXPECT_THAT(message, HasSubstr("16 GPUs"));
}

const std::string kHalfResident =
    R"("routing": "uniform", "placement": {"residency": {"experts": 8}},
    "workload": {"requests": 1, "input_tokens": 1, "output_tokens": 5000})";

// Half of all choices miss, and each waits for its expert to cross a link of 1 GB/s.
TEST(Residency, AStepWaitsForTheExpertsThatItLacks) {
  const Result result =
      simulate(toy({kHalfResident, R"("cluster": {"node": {"pcie_gb_per_s": 1}})"}));
  const auto loads = static_cast<double>(result.counters.expert_loads);
  EXPECT_NEAR(loads / result.routing.assignments, 0.5, 0.02);
  EXPECT_NEAR(result.step_time.loading.count() * 5000 / loads, kToyExpertBytes / 1e9, 1e-5);
}

TEST(Residency, OrAResidentExpertStandsIn) {
  const Result result =
      simulate(toy({kHalfResident, R"("placement": {"residency": {"on_miss": "stand_in"}})"}));
  EXPECT_NEAR(1.0 * result.counters.stand_ins / result.routing.assignments, 0.5, 0.02);
  EXPECT_EQ(result.step_time.loading, Seconds{});
  EXPECT_EQ(result.routing.dropped, 0);
  EXPECT_GT(result.counters.expert_loads, 0);
}

// The SSDs are slowed until the weights take 10 s.
double cold_first_token_s(const ColdStart& cold) {
  Scenario scenario = toy({kMetronome});
  scenario.cluster.node.ssd_gb_per_s = in_gb(memory_of(scenario).weights) / 10;
  scenario.deployment.cold_start = cold;
  return simulate(scenario).latency_ms.ttft.mean / 1000;
}

TEST(ColdStarts, TheFirstTokenWaitsForWeightsAndWarmUpUnlessIdleTimeCoveredThem) {
  EXPECT_NEAR(cold_first_token_s({.lead_s = 4}), 6 + 1, kTick);
  EXPECT_NEAR(cold_first_token_s({.lead_s = 12, .router_warmup_ms = 3000}), 3 + 1, kTick);
  EXPECT_NEAR(cold_first_token_s({.lead_s = 12, .router_warmup_ms = 3000, .warm_when_idle = true}),
              1 + 1, kTick);
}

}  // namespace
}  // namespace moesim
