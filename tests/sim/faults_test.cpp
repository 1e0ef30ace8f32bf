#include <fmt/format.h>

#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

using testing::HasSubstr;

std::string faults(std::string_view event, std::string_view more = "") {
  return fmt::format(R"("faults": {{"events": [{{{}}}]{}{}}})", event, more.empty() ? "" : ", ",
                     more);
}

// 100 steps of a second, each of 1,000 tokens that choose evenly.
Result hundred_steps(const std::string& fault, const std::string& more = "") {
  return simulate(
      toy({kMetronome, R"("routing": "uniform", "deployment": {"max_batch_tokens": 1000},
      "workload": {"requests": 100, "input_tokens": 1000, "output_tokens": 1})",
           fault, more}));
}

TEST(Faults, AnExpertThatFailedToLoadIsNeverChosenAndNothingIsDropped) {
  const Result result = hundred_steps(faults(R"("kind": "expert_load", "expert": 5, "layer": 1)"));
  EXPECT_EQ(result.detail.expert_load[1][5], 0);
  EXPECT_NEAR(result.detail.expert_load[1][6], 200000.0 / 15, 400);
  EXPECT_EQ(result.routing.dropped, 0);
}

TEST(Faults, AStoppedExpertLosesItsShareUntilAHeartbeatIsMissed) {
  constexpr std::string_view kStop = R"("kind": "expert", "expert": 5, "at_s": 49.5)";
  for (const char* fidelity : {R"("fidelity": "exact")", R"("fidelity": "fast")"}) {
    EXPECT_NEAR(hundred_steps(faults(kStop), fidelity).routing.drop_rate, 0.5 / 16, 0.002);
    const Result noticed = hundred_steps(faults(kStop, R"("heartbeat_timeout_s": 10)"), fidelity);
    EXPECT_NEAR(noticed.routing.drop_rate, 0.1 / 16, 0.0005);
    EXPECT_EQ(noticed.series.drop_rate.front(), 0);
    EXPECT_NEAR(std::ranges::max(noticed.series.drop_rate), 1.0 / 16, 0.02);
  }
}

TEST(Faults, ACopyTakesOverFromAStoppedExpert) {
  const std::string copies = R"("deployment": {"tp": 2, "ep": 2},
      "placement": {"policy": "balanced", "redundant_experts": 16})";
  constexpr std::string_view kStop = R"("kind": "expert", "expert": 5)";
  EXPECT_NEAR(hundred_steps(faults(kStop), copies).routing.drop_rate, 0.5 / 16, 0.002);
  const Result noticed = hundred_steps(faults(kStop, R"("heartbeat_timeout_s": 0)"), copies);
  EXPECT_LT(noticed.routing.drop_rate, 0.0005);
  EXPECT_NEAR(noticed.detail.expert_load[0][5], 200000.0 / 16, 400);
}

// The GPU fails at 3.5 s and is missed at 5.5 s; the other replica then takes 10 steps.
TEST(Faults, ARequestStartsAgainOnAnotherReplica) {
  const std::string two = R"("deployment": {"replicas": 2})";
  constexpr std::string_view kFail = R"("kind": "gpu", "gpu": 0, "at_s": 3.5)";
  const Watched run(toy({kMetronome, two, faults(kFail, R"("heartbeat_timeout_s": 2)")}));
  EXPECT_THAT(run.ends_s(), at_seconds({15.5}));
  EXPECT_EQ(run.result.requests.retried, 1);
  EXPECT_EQ(simulate(toy({kMetronome, two, faults(kFail, R"("retries": 0)")})).requests.rejected,
            1);
}

TEST(Faults, OutOfMemoryRestartsTheReplicaOnceItsWeightsAreLoaded) {
  Scenario scenario = toy({kMetronome, faults(R"("kind": "out_of_memory", "at_s": 3.5)")});
  scenario.cluster.node.ssd_gb_per_s = in_gb(memory_of(scenario).weights) / 20;
  EXPECT_THAT(Watched(scenario).ends_s(), at_seconds({3.5 + 20 + 10}));
}

TEST(Faults, LosingEveryReplicaEndsInAReport) {
  const Watched run(toy({kMetronome, faults(R"("kind": "node", "node": 0, "at_s": 50)"),
                         R"("deployment": {"replicas": 4},
         "workload": {"rate_per_s": 1, "requests": 200, "input_tokens": 8, "output_tokens": 2})"}));
  const Result& result = run.result;
  for (const Watched::Served& served : run.requests)
    EXPECT_EQ(served.ending == Ending::kCompleted, served.end_s < 50);
  EXPECT_GT(result.requests.completed, 0);
  EXPECT_EQ(result.requests.completed + result.requests.rejected, 200);
  EXPECT_THAT(result.warnings, testing::Contains(HasSubstr("lost to faults")));
}

TEST(Faults, ASlowGpuOrLinkPacesItsWholeReplica) {
  const auto step = [](const std::string& fault) {
    return Watched(toy({R"("deployment": {"tp": 8, "dp": 2})", fault})).steps.back().time;
  };
  const StepTime healthy = step("");
  EXPECT_NEAR(
      step(faults(R"("kind": "gpu", "gpu": 9, "slowdown": 3)")).compute() / healthy.compute(), 3,
      1e-9);
  EXPECT_NEAR(step(faults(R"("kind": "nvlink", "gpu": 9, "slowdown": 3)")).communication /
                  healthy.communication,
              3, 1e-9);
}

StepRecord last_step_with_nic(const std::string& layout, int gpu, double slowdown) {
  const std::string fault =
      fmt::format(R"("kind": "nic", "gpu": {}, "slowdown": {})", gpu, slowdown);
  return Watched(toy({kNoEvidence, layout, slowdown > 1 ? faults(fault) : ""})).steps.back();
}

// Each stage fills a node, so only the hidden states between them cross a NIC.
TEST(Faults, ASlowNicDelaysOnlyTheHandOnOfAPipelineOfNodes) {
  const std::string layout = R"("deployment": {"tp": 8, "pp": 2})";
  const StepRecord healthy = last_step_with_nic(layout, 3, 1);
  const StepRecord slowed = last_step_with_nic(layout, 3, 10);
  const auto hand_on = [](const StepRecord& step) {
    return step.time.communication - step.work.communication;
  };
  EXPECT_EQ(slowed.work.communication, healthy.work.communication);
  EXPECT_NEAR(hand_on(slowed) / hand_on(healthy), 10, 1e-9);
}

TEST(Faults, ASlowNicDelaysOnlyTheCollectivesThatCrossIt) {
  const auto ratio = [](const std::string& layout, int gpu) {
    return last_step_with_nic(layout, gpu, 3).work.communication /
           last_step_with_nic(layout, gpu, 1).work.communication;
  };
  // A rank of 16 GPUs sends everything between its nodes; in a pipeline, one stage of two does.
  const std::string wide = R"("model": {"attention": {"heads": 16}}, )";
  EXPECT_NEAR(ratio(wide + R"("deployment": {"tp": 16})", 9), 3, 1e-9);
  EXPECT_NEAR(ratio(wide + R"("deployment": {"tp": 16, "pp": 2})", 9), (3 + 1) / 2.0, 1e-9);

  // Two ranks of a node each: their own all-reduces, which are half of those of one such rank
  // alone, stay on NVLink. The rest gathers tokens between the nodes.
  const std::string two = R"("deployment": {"tp": 8, "dp": 2})";
  const Seconds nvlink =
      last_step_with_nic(R"("deployment": {"tp": 8})", 0, 1).work.communication / 2;
  EXPECT_NEAR((last_step_with_nic(two, 9, 3).work.communication - nvlink) /
                  (last_step_with_nic(two, 9, 1).work.communication - nvlink),
              3, 1e-9);
}

TEST(Faults, ANicThatNoReplicaUsesHarmsNone) {
  EXPECT_THAT(Watched(toy({kMetronome, faults(R"("kind": "nic", "gpu": 0, "at_s": 1)")})).ends_s(),
              at_seconds({10}));
}

// 10 s of slowness and a mean of 10 s of health take turns, for 10,000 s.
TEST(Faults, RandomOnesComeAtTheirRate) {
  const Result result = simulate(
      toy({kMetronome,
           faults(R"("kind": "gpu", "slowdown": 2, "mean_interval_s": 10, "duration_s": 10)"),
           R"("workload": {"requests": 1, "input_tokens": 1, "output_tokens": 10000})"}));
  EXPECT_NEAR(result.incidents.size(), 500, 40);
}

// Four replicas' weights cross the node's SSD link, whichever faults made them reload.
TEST(Reloads, ShareTheirNodesSsds) {
  const auto first_token_s = [](const std::string& events) {
    return simulate(
               toy({kMetronome,
                    R"("deployment": {"replicas": 4}, "cluster": {"node": {"ssd_gb_per_s": 0.1}})",
                    R"("faults": {"events": [)" + events + "]}"}))
               .latency_ms.ttft.mean /
           1e3;
  };
  const double one_s = in_gb(memory_of(toy()).weights) / 0.1;
  std::string each_gpu;
  for (const char* gpu : {"0", "1", "2", "3"})
    each_gpu += std::string(each_gpu.empty() ? "" : ",") +
                R"({"kind": "gpu", "duration_s": 5, "gpu": )" + gpu + "}";
  EXPECT_NEAR(first_token_s(each_gpu), 5 + 4 * one_s + 1, kTick);
  EXPECT_NEAR(first_token_s(R"({"kind": "node", "duration_s": 5, "node": 0})"), 5 + 4 * one_s + 1,
              kTick);
  // One fails for good after a second, in which it took a quarter of the link.
  EXPECT_NEAR(first_token_s(each_gpu + R"(, {"kind": "gpu", "gpu": 0, "at_s": 6})"),
              5 + 3 * one_s + 0.25 + 1, kTick);
}

}  // namespace
}  // namespace moesim
