#include <fmt/format.h>

#include "models/sizes.hpp"
#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

TEST(VisionSizes, MatchThePublishedModel) {
  const auto model = model_catalog().load<Model>("yolo-master-v0.1-n");
  const VisionModel vision = model.vision.value_or(VisionModel{});
  EXPECT_EQ(whole_blocks(vision).parameters, 5225336);
  EXPECT_EQ(active_blocks(vision).parameters, 167784 + 167856 + 667744);
  EXPECT_NEAR(2 * active_blocks(vision).macs, 2.85e9, 0.005e9);
  EXPECT_NEAR(2 * whole_blocks(vision).macs, 8.73e9, 0.005e9);
  EXPECT_EQ(count_parameters(model).total, 7546984);
}

// 64 channels to 32 on 8 x 8 pixels; an expert has 128 inside, and a router 8.
TEST(VisionSizes, OfEachRouterAndExpertFollowFromTheirLayers) {
  VisionBlock block{64, 32, 8, 8};
  EXPECT_EQ(router_work(block).macs, (9 * 64 * 8 + 8 * 4) * 4);
  block.router = VisionRouter::kLocal;
  EXPECT_EQ(router_work(block).macs, (9 * 64 * 8 + 8 * 4) * 16);
  block.router = VisionRouter::kAdaptive;
  EXPECT_EQ(router_work(block).macs, 64 * 8 + 8 * 4);
  EXPECT_EQ(router_work(block).parameters, 64 * 8 + 16 + 8 * 4 + 8);
  for (const VisionExpert kind : {VisionExpert::kInverted, VisionExpert::kSpatial}) {
    block.expert = kind;
    EXPECT_EQ(expert_work(block).parameters, 128 * (64 + 9 + 32 + 4) + 64);
    EXPECT_EQ(expert_work(block).macs, 128 * (64 + 9 + 32) * 64);
  }
  block.expert = VisionExpert::kGhost;
  EXPECT_EQ(expert_work(block).parameters, 16 * (9 * 64 + 9 + 4));
  EXPECT_EQ(shared_work(block).parameters, 64 * 32 + 64);
}

// 3,200 images at once, in batches of 8 on each rank.
Scenario images(const std::vector<std::string>& settings) {
  return parse_scenario(R"({"model": "yolo-master-v0.1-n", "cluster": {"node": "hgx-h100"},
      "routing": "uniform", "deployment": {"tp": 1, "max_batch_requests": 8},
      "workload": {"requests": 3200}})",
                        settings);
}

TEST(VisionRuns, RouteAnImageOnceInEachBlockAmongThatBlocksExperts) {
  for (const char* fidelity : {"fidelity=exact", "fidelity=fast"}) {
    Result result = simulate(images({fidelity}));
    EXPECT_EQ(result.steps, 400);
    EXPECT_EQ(result.routing.assignments, 3200 * 3 * 2);
    double touched = 0;
    for (const double experts : {4, 8, 16})
      touched += experts * (1 - std::pow(1 - 2 / experts, 8)) / 3;
    EXPECT_NEAR(result.routing.experts_touched_mean, touched, 0.02 * touched);
    EXPECT_NEAR(result.activation_rate.mean, (2321648 + 1003384) / 7546984.0, 1e-6);
    EXPECT_EQ(result.throughput.images_per_s, 3200 / result.duration_s);
    EXPECT_EQ(simulate(parse_scenario(to_json_text(result.scenario))).duration_s,
              result.duration_s);
  }
}

// With one place for each expert, a block serves only as many assignments as it touches experts.
TEST(VisionRuns, HaveCapacityAndPlacement) {
  const Result limited = simulate(images({R"(capacity={"fixed": 1, "overflow": "drop"})"}));
  EXPECT_NEAR(limited.routing.drop_rate, 1 - limited.routing.experts_touched_mean / 16, 0.005);
  const Watched spread(images({"deployment.dp=4", "deployment.all_to_all=nccl"}));
  EXPECT_EQ(spread.result.steps, 100);
  EXPECT_GT(spread.steps[0].sent.nvlink.value, 8 * 2 * 128 * 80 * 80 * 2);
}

TEST(VisionRuns, RefuseWhatNeedsText) {
  for (const char* key : {"workload.output_tokens", "deployment.tp", "deployment.dp"}) {
    EXPECT_THAT(
        input_error([&] { resolve(images({fmt::format("{}=8", key)})); }),
        testing::HasSubstr(key == std::string_view("deployment.dp") ? "the 4 experts" : key));
  }
}

}  // namespace
}  // namespace moesim
