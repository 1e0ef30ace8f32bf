#include <fmt/format.h>

#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

// One step of 1,024 tokens on each of 16 ranks, over two nodes. Each token takes 8 of 64 experts.
StepRecord wide_step(std::string_view deployment) {
  return Watched(toy({kPlainCosts, R"("fidelity": "exact", "routing": "uniform",
      "model": {"experts": {"count": 64, "top_k": 8, "shared_width": 1024}}, "deployment": {"dp": 16, "max_batch_tokens": 1024},
      "workload": {"requests": 16, "input_tokens": 1024, "output_tokens": 1})",
                      fmt::format(R"("deployment": {{{}}})", deployment)}))
      .steps.front();
}

// Out and back, for a rank's tokens in both layers, if each crossed once. The header is 16 bytes.
constexpr double kOneCrossing = (2048 + 16 + 2048) * 1024.0 * 2;

TEST(Exchange, LowLatencyModeCrossesTheFabricForEachExpertAndNormalModeOnce) {
  EXPECT_NEAR(wide_step(R"("all_to_all": "deepep_low_latency")").sent.network.value / kOneCrossing,
              4, 0.05);
  EXPECT_NEAR(wide_step(R"("all_to_all": "deepep_normal")").sent.network.value / kOneCrossing, 1,
              0.01);
}

TEST(Exchange, AllGatherSendsEveryTokenToEveryRank) {
  const LinkBytes sent = wide_step("").sent;
  EXPECT_NEAR((sent.nvlink + sent.network).value, 15 * 1024 * 2048.0 * 2 * 2, 1);
}

TEST(Overlap, TwoHalvesHideTheLesserOfSendingAndComputing) {
  const auto halves = [](double exposed) {
    return wide_step(fmt::format(R"("all_to_all": "deepep", "dual_batch_overlap": true,
        "profile": {{"engine_costs": {{"overlap_exposed": {}, "eager_kernel_us": 0}}}})",
                                 exposed))
        .time;
  };
  const StepTime serial = halves(1);
  const double lesser = std::min(serial.communication, serial.compute()).count();
  EXPECT_NEAR((serial.total() - halves(0).total()).count(), lesser, 0.05 * lesser);
  EXPECT_GT(serial.experts,
            wide_step(R"("all_to_all": "deepep")").time.experts);  // weights are read twice
}

TEST(Overlap, TheSharedExpertRunsWhileTokensAreSent) {
  const StepTime serial = wide_step(R"("all_to_all": "deepep")").time;
  const StepTime overlapped =
      wide_step(R"("all_to_all": "deepep", "shared_expert_overlap": true)").time;
  const Seconds hidden = serial.communication - overlapped.communication;
  EXPECT_GT(hidden, Seconds{2 * 1024 * kToyExpertBytes / 989e12});  // its FLOPs, at the peak
  EXPECT_LT(hidden, serial.dense);
  EXPECT_EQ(serial.compute(), overlapped.compute());
}

// A lone token gathers the three quarters that a GPU lacks of each of its 2 experts, in 2 layers.
TEST(Sharding, GatheringWeightsMovesExpertsWhereReducingMovesActivations) {
  const auto sent = [](std::string_view sharding) {
    return Watched(toy({fmt::format(R"("fidelity": "exact", "deployment": {{"tp": 4}},
        "placement": {{"sharding": "{}"}})",
                                    sharding)}))
        .steps.back()
        .sent.nvlink.value;
  };
  EXPECT_NEAR(sent("reduce_activations"), 4 * 2 * 0.75 * 2048, 1);
  EXPECT_NEAR(sent("gather_weights") - sent("reduce_activations"), 0.75 * 2 * 2 * kToyExpertBytes,
              1);
}

TEST(ExpertGroups, OneWiderThanNvlinkGathersItsTokensOverTheFabric) {
  const auto step = [](int gpus) {
    return Watched(toy({kPlainCosts, fmt::format(R"("fidelity": "exact", "routing": "uniform",
        "deployment": {{"dp": 16, "all_to_all": "nccl"}}, "placement": {{"group_gpus": {}}},
        "workload": {{"requests": 16, "input_tokens": 1024, "output_tokens": 1}})",
                                                 gpus)}))
        .steps.front();
  };
  // A token's two experts are both in its own group of 8 with a chance of 8/16 x 7/15.
  EXPECT_NEAR(step(8).sent.network.value / kOneCrossing, 1 - 7.0 / 30, 0.02);
  EXPECT_GT(step(16).sent.network, step(8).sent.network);
}

TEST(Router, AwayFromTheExpertsItPaysForPcieInEachLayer) {
  const auto dense_s = [](double pcie_gb_per_s) {
    return Watched(toy({fmt::format(R"("cluster": {{"node": {{"pcie_gb_per_s": {}}}}},
        "deployment": {{"router": {{"location": "host"}}}},
        "workload": {{"requests": 1, "input_tokens": 1000, "output_tokens": 1}})",
                                    pcie_gb_per_s)}))
        .steps.front()
        .time.dense.count();
  };
  EXPECT_NEAR(dense_s(1) - dense_s(2), 2 * 1000 * 2048 * (1 / 1e9 - 1 / 2e9), 1e-9);
}

// A ring over four bridged pairs: half its hops are on PCIe. Over two such nodes, two of its 16
// hops cross the network and six PCIe.
TEST(BridgedNodes, SendOverPcieWhatNeverReachesANic) {
  const auto replica = [](const std::string& tp) {
    return simulate(toy({R"("model": {"attention": {"heads": 16}}, "cluster": {"node": "h100-nvl"},
        "workload": {"requests": 64, "input_tokens": 4096, "output_tokens": 1}, "deployment": {"tp": )" +
                         tp + "}"}))
        .replicas[0];
  };
  const ReplicaResult one_node = replica("8");
  EXPECT_EQ(one_node.network_share, 0);
  EXPECT_NEAR(one_node.pcie_gb_per_s / one_node.nvlink_gb_per_s, 1, 1e-9);
  EXPECT_LE(one_node.pcie_share, 1);
  const ReplicaResult two_nodes = replica("16");
  EXPECT_NEAR(two_nodes.pcie_gb_per_s / two_nodes.network_gb_per_s, 3, 1e-9);
  EXPECT_LE(two_nodes.network_share, 1);
}

}  // namespace
}  // namespace moesim
