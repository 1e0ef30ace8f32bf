#include <fmt/format.h>

#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Cobham: with W0 = r / 2 at a load r of 0.8, the high half waits W0 / 0.6 and the low W0 / 0.12.
TEST(PriorityTiers, WaitAsInANonPreemptiveQueue) {
  const Result result = simulate(toy({kMetronome, R"("controls": {"priority_tiers": true},
      "deployment": {"max_batch_requests": 1},
      "workload": {"rate_per_s": 0.8, "requests": 200000, "input_tokens": 8, "output_tokens": 1,
                   "classes": [{"priority": "high"}, {"priority": "low"}]})"}));
  ASSERT_EQ(result.tiers.size(), 2);
  EXPECT_NEAR(result.tiers[0].ttft_ms.mean - 1000, 400 / 0.6, 15);
  EXPECT_NEAR(result.tiers[1].ttft_ms.mean - 1000, 400 / 0.12, 200);
}

TEST(WindowedBatches, LikeLengthsLeaveAtTheNextScanAndTheOddOneWaits) {
  const ScratchFolder folder;
  const Watched run(toy(
      {kMetronome, script(folder, {{0, 100, 1}, {0.1, 200, 1}, {0.2, 110, 1}, {0.3, 131, 1}}),
       R"("controls": {"windowed_batching": {"scan_ms": 2000, "min_requests": 3, "max_wait_ms": 5000}})"}));
  EXPECT_THAT(run.step_tokens(), ElementsAre(341, 200));
  EXPECT_THAT(run.ends_s(), at_seconds({3, 7, 3, 3}));
  EXPECT_EQ(run.result.counters.window_groups, 2);
}

TEST(Packs, LeaveWhenFullOrWhenTheFirstHasWaited) {
  const ScratchFolder folder;
  const Watched run(
      toy({kMetronome, script(folder, {{0, 60, 1}, {2, 50, 1}, {4, 65, 1}, {6, 10, 1}}),
           R"("controls": {"packing": {"pack_tokens": 100, "max_wait_ms": 3000}})"}));
  EXPECT_THAT(run.step_tokens(), ElementsAre(110, 65, 10));
  EXPECT_THAT(run.ends_s(), at_seconds({3, 3, 5, 10}));
  EXPECT_EQ(run.result.counters.packs, 2);
}

// A lone decode leaves 16 experts x 4 places / 2 - 1 = 31 tokens spare.
TEST(SpareCapacityFill, GivesTheLowTierThePlacesThatAreLeft) {
  const Watched run(
      toy({kMetronome, R"("controls": {"priority_tiers": true, "spare_capacity_fill": true},
      "capacity": {"fixed": 4, "attempts": "all"},
      "workload": {"concurrency": 2, "requests": 2, "input_tokens": 1, "output_tokens": 20,
          "classes": [{"priority": "high"}, {"priority": "low", "input_tokens": 100, "output_tokens": 1}]})",
           R"("seed": 2)"}));
  ASSERT_NE(run.requests[0].request.priority, run.requests[1].request.priority);
  ASSERT_EQ(run.result.steps, 20);
  EXPECT_EQ(run.steps[2].tokens, 32);
  EXPECT_EQ(run.steps[3].tokens, 1 + 100 - 3 * 31);
  EXPECT_EQ(run.result.counters.fill_tokens, 100);
}

TEST(ExpertPinning, ALongRequestStaysInItsGroupAndTheNextTakesAnother) {
  for (const char* fidelity : {R"("fidelity": "exact")", R"("fidelity": "fast")"}) {
    const Result result = simulate(toy({fidelity, R"("routing": "uniform",
        "controls": {"pinning": {"group_experts": 4}}, "deployment": {"max_batch_requests": 1},
        "workload": {"requests": 2, "input_tokens": 1025, "output_tokens": 1})"}));
    EXPECT_EQ(result.counters.pinned_requests, 2);
    EXPECT_NEAR(result.routing.experts_touched_mean, 4, 1e-6);
    EXPECT_EQ(result.routing.idle_experts, 2 * 8);
  }
}

// With 4 even experts, three tokens have one first choice with a chance of 1/16.
TEST(DynamicTemperatures, HeatTheRequestsThatRepeatAChoice) {
  const Result result = simulate(toy({R"("model": {"experts": {"count": 4}},
      "routing": {"source": "uniform", "noise": 1}, "controls": {"dynamic_temperature": {}},
      "workload": {"requests": 20000, "input_tokens": 4, "output_tokens": 1})"}));
  EXPECT_NEAR(result.counters.heated_requests / 20000.0, 1.0 / 16, 0.006);
}

// Scatters add in quadrature, so the skew falls by hypot(1, 2) / hypot(1, 3.5).
TEST(DynamicTemperatures, FlattenTheLoad) {
  const std::string noisy =
      R"("routing": {"load_cv": 0.6, "noise": 1, "temperature": 2, "stickiness": 0},
      "workload": {"requests": 20, "input_tokens": 8000, "output_tokens": 1})";
  EXPECT_NEAR(simulate(toy({noisy, R"("controls": {"dynamic_temperature": {}})"})).routing.load_cv /
                  simulate(toy({noisy})).routing.load_cv,
              0.614, 0.04);
}

// Among 1,000 equally likely words, one of the last 100 is the same with 1 - 0.999^100.
TEST(RouteCaches, HitAsOftenAsAWordRecurs) {
  const Result result = simulate(toy({R"("controls": {"route_cache": {"zipf_exponent": 0}},
      "workload": {"requests": 4, "input_tokens": 8000, "output_tokens": 1})"}));
  EXPECT_NEAR(result.counters.route_cache_hit_rate, 0.0952, 0.006);
}

TEST(RouteCaches, AreClearedByAChangeOfTopic) {
  const auto clears = [](int change) {
    return simulate(toy({fmt::format(
                        R"("controls": {{"route_cache": {{}}}}, "workload": {{"concurrency": 1,
        "requests": 40, "input_tokens": 20, "output_tokens": 5,
        "conversation": {{"turns": 4, "topic_change": {}}}}})",
                        change)}))
        .counters.route_cache_clears;
  };
  EXPECT_EQ(clears(0), 0);
  EXPECT_EQ(clears(1), 30);
}

TEST(Contradictions, AreRefusedByName) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {R"("controls": {"pinning": {"group_experts": 1}})", "controls.pinning.group_experts"},
      {R"("faults": {"events": [{"kind": "gpu", "gpu": 99}]})", "faults.events[0].gpu"},
      {R"("faults": {"events": [{"kind": "expert", "slowdown": 2}]})", "faults.events[0].slowdown"},
      {R"("controls": {"dynamic_temperature": {}})", "routing.noise"},
      {R"("controls": {"pinning": {}}, "routing": {"progressive_sparsity_steps": 9})",
       "controls.pinning"},
      {R"("controls": {"spare_capacity_fill": true})", "priority_tiers"},
      {R"("capacity": {"fixed": 4, "factor": 2})", "capacity.factor"},
      {R"("deployment": {"tp": 3})", "deployment.tp"},
      {R"("deployment": {"replicas": 33})", "cluster.nodes"},
      {R"("deployment": {"max_batch_token": 1})", "max_batch_tokens"}};
  for (const auto& each : cases) {
    EXPECT_THAT(input_error([&] { resolve(toy({each.first})); }), HasSubstr(each.second));
  }
}

}  // namespace
}  // namespace moesim
