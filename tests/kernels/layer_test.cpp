#include <gmock/gmock.h>

#include "calibration/kernels/sweep/points.hpp"
#include "tests/kernels/devices.hpp"

namespace moesim::kernels {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::FloatNear;

class Layer : public OnEachDevice {};
INSTANTIATE_TEST_SUITE_P(On, Layer, testing::Values("cpu", "threaded", "cuda"),
                         [](const auto& test) { return test.param; });

LayerShape small_layer(int experts, int top_k) {
  return {.hidden = 80, .experts = {.count = experts, .top_k = top_k, .width = 48}};
}

std::vector<int> choices_for(Workspace& space, Routing& routing, const std::vector<float>& logits) {
  routing.set_logits(logits);
  verify(space.device(), routing.choose());
  return fetch(space.device(), routing.sorted().choices, routing.sorted().assignments);
}

TEST(Numbers, RoundToTheNearestAndTiesToEven) {
  EXPECT_EQ(from_bf16(to_bf16(1 + 0x1p-8F)), 1);  // halfway to 1 + 2^-7, which is odd
  EXPECT_EQ(from_bf16(to_bf16(1 + 3 * 0x1p-8F)), 1 + 0x1p-6F);
  EXPECT_EQ(from_fp8(to_fp8(17)), 16);  // E4M3 steps by 2 from 16
  EXPECT_EQ(from_fp8(to_fp8(19)), 20);
  EXPECT_EQ(from_fp8(to_fp8(-1e9)), -448);
  EXPECT_EQ(from_fp8(1), 0x1p-9F);
  for (std::uint32_t code = 0; code < 0xFF; ++code) EXPECT_EQ(to_fp8(from_fp8(code)), code);
}

TEST_P(Layer, GatesAreTheRenormalisedSoftmaxAtTheTemperature) {
  Workspace space(*device_, 1);
  LayerShape shape = small_layer(4, 2);
  shape.temperature = 2;
  Routing routing(space, shape, 1);
  EXPECT_THAT(choices_for(space, routing, {0, std::log(4.0F), -1, std::log(36.0F)}),
              ElementsAre(3, 1));
  // Halving the logits takes square roots: 6 and 2.
  EXPECT_THAT(fetch(*device_, routing.selection().gates, 2),
              ElementsAre(FloatNear(0.75, 1e-5), FloatNear(0.25, 1e-5)));
}

TEST_P(Layer, AGroupWithTwoGoodExpertsBeatsOneWithTheBest) {
  Workspace space(*device_, 1);
  LayerShape shape = small_layer(4, 2);
  shape.experts.groups = 2;
  shape.experts.scoring = Scoring::kSigmoid;
  shape.experts.selection_bias = true;
  Routing routing(space, shape, 1);
  // The sigmoids are 0.99, 0.01, 0.73 and 0.88.
  EXPECT_THAT(choices_for(space, routing, {5, -5, 1, 2}), ElementsAre(3, 2));
}

TEST_P(Layer, HealthOfAConfidentToken) {
  Workspace space(*device_, 1);
  Routing routing(space, small_layer(4, 1), 1);
  choices_for(space, routing, {1, 0, 0, 0});
  const Stage health = routing.health();
  verify(*device_, {health});
  const double z = std::exp(1) + 3;
  const double top = std::exp(1) / z;
  EXPECT_THAT(fetch_row(*device_, health.outputs.back(), 0),
              ElementsAre(DoubleNear(4 * top, 1e-4), DoubleNear(4 * (top * top + 3 / z / z), 1e-4),
                          DoubleNear(3.040, 1e-3), DoubleNear(std::log(z) - top, 1e-4)));
}

TEST_P(Layer, OverflowTriesTheNextBestAndThenDrops) {
  Workspace space(*device_, 1);
  LayerShape shape = small_layer(3, 1);
  shape.capacity = Capacity{.fixed = 1};
  Routing routing(space, shape, 3);
  // All three rank the experts 0, 1, 2, and one attempt is allowed.
  EXPECT_THAT(choices_for(space, routing, {3, 2, 1, 3, 2, 1, 3, 2, 1}), ElementsAre(0, 1, kNone));
}

// The capacity stage's check is equality with enforce_capacity, assignment by assignment.
TEST_P(Layer, OverflowDecidesAsTheSimulatorDoes) {
  constexpr int kTokens = 37;
  int seed = 0;
  for (const Loser loser : {Loser::kLatest, Loser::kLowestGate, Loser::kRandom}) {
    for (const CapacityScope scope : {CapacityScope::kExpert, CapacityScope::kGpu}) {
      for (const int attempts : {0, 1, kEveryExpert}) {
        Workspace space(*device_, ++seed);
        LayerShape shape = small_layer(8, 2);
        shape.ep = 4;
        shape.experts.groups = attempts == 1 ? 1 : 4;
        shape.experts.groups_per_token = attempts == 1 ? 1 : 3;
        shape.capacity = {
            .factor = 0.8,
            .scope = scope,
            .loser = loser,
            .overflow = attempts == 0 ? OverflowAction::kDrop : OverflowAction::kReroute,
            .attempts = attempts};
        Routing routing(space, shape, kTokens);
        EXPECT_NO_THROW(route(space, routing, shape, Load::kSkewed)) << "case " << seed;
        // There is room for 8 x 7 or 4 x 15 of the 74 assignments.
        EXPECT_GE(std::ranges::count(fetch(*device_, routing.sorted().choices, 2 * kTokens), kNone),
                  14);
      }
    }
  }
}

TEST_P(Layer, BalancedRoutingGivesEachExpertTheSameRows) {
  Workspace space(*device_, 1);
  LayerShape shape = small_layer(8, 2);
  shape.ep = 2;
  Routing routing(space, shape, 12);
  route(space, routing, shape, Load::kBalanced);
  EXPECT_THAT(ExpertFfn(space, shape, routing).offsets(), ElementsAre(0, 3, 6, 9, 12));
}

// The batches call for tiles of 16, 64 and 128 rows, and no size is a whole number of blocks.
TEST_P(Layer, EveryStageMatchesTheReference) {
  for (const Format format : {Format::kBf16, Format::kFp8}) {
    if (format == Format::kFp8 && !device_->info().fp8) continue;
    for (const int tokens : {3, 40, 150}) {
      Workspace space(*device_, tokens);
      LayerShape shape = small_layer(4, 2);
      shape.hidden = 336;
      shape.format = format;
      shape.ep = 2;
      shape.experts.shared_width = 32;
      Routing routing(space, shape, tokens);
      EXPECT_LT(verify(*device_, routing.augmented_router(0)), 0.01);
      EXPECT_LT(verify(*device_, routing.plain_router(0)), 0.001);
      route(space, routing, shape, Load::kSkewed);
      ExpertFfn ffn(space, shape, routing);
      for (const ExpertMethod method : device_->info().methods) {
        Stages stages = ffn.routed(method, 0);
        extend(stages, ffn.shared(0));
        stages.push_back(ffn.combine(true));
        EXPECT_LT(verify(*device_, stages), format == Format::kFp8 ? 0.07 : 0.01);
      }
    }
  }
}

TEST_P(Layer, PagedAttentionMatchesTheReference) {
  // Groups of 3 and 18 heads; the 300 keys end within a page, in the last of three splits.
  for (const AttentionShape& shape :
       {AttentionShape{false, 6, 2, 128}, AttentionShape{false, 18, 1, 64}}) {
    Workspace space(*device_, 1);
    const PagedAttention call = make_attention(space, shape, 2, 300);
    EXPECT_EQ(call.splits(), 3);
    EXPECT_LT(verify(*device_, {stage("attention", call)}), 0.01);
  }
}

TEST_P(Layer, SmallKernelsMatchTheReference) {
  Workspace space(*device_, 1);
  const auto bf16 = [&](int rows, int columns) {
    return space.random(Format::kBf16, rows, columns);
  };
  EXPECT_LT(verify(*device_, {stage("norm", RmsNorm{bf16(5, 72), bf16(1, 72), bf16(5, 72)}),
                              stage("rotary", Rotate{bf16(5, 48), bf16(5, 16), bf16(5, 48)}),
                              stage("sample", PickToken{bf16(5, 9000), space.array<int>(5)})}),
            0.01);
}

}  // namespace
}  // namespace moesim::kernels
