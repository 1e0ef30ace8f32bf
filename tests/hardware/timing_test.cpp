#include "hardware/cost.hpp"
#include "hardware/kernel_times.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// 1e12 bytes and 1e14 FLOPs a second, all of which its profile reaches after 10 us.
class PlainRoofline : public testing::Test {
 protected:
  PlainRoofline() {
    for (const auto& family : kKernelFamilies)
      profile.kernels.push_back({{family.value}, 10, 1, 1, 0, 1});
  }

  Gpu gpu{.name = "plain", .memory_gb_per_s = 1000, .bf16_tflops = 100};
  Profile profile{.gpu = "plain"};
  Warnings warnings;
};

TEST_F(PlainRoofline, AGemmIsBoundByItsWeightsAndThenByItsPaddedArithmetic) {
  const GemmTimer gemm(gpu, profile, {1000, 1000}, warnings);
  EXPECT_EQ(in_us(gemm(0)), 0);
  EXPECT_NEAR(in_us(gemm(1)), 10 + 2e6 / 1e6, 1e-9);
  EXPECT_NEAR(in_us(gemm(640)), 10 + 640 * 2e6 / 1e8, 1e-9);
  EXPECT_NEAR(in_us(gemm(577)), in_us(gemm(640)), 1e-9);  // both fill 10 tiles
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(PlainRoofline, ExpertsReadOnlyTheWeightsThatWereChosen) {
  const ExpertTimer experts(gpu, profile, {1000, 500, 64, 2}, false, warnings);
  const double expert_us = 3 * 1000 * 500 * 2 / 1e6;
  EXPECT_NEAR(in_us(experts({8, 16, 2, 2})), 10 + 2 * expert_us, 1e-9);
  EXPECT_NEAR(in_us(experts({8, 16, 16, 16})), 10 + 16 * expert_us, 1e-9);
}

TEST_F(PlainRoofline, DecodeReadsTheCacheAndPrefillComputesItsPairs) {
  const AttentionShape shape{false, 32, 8, 128, 128, Dtype::kBf16};
  EXPECT_NEAR(in_us(DecodeAttentionTimer(gpu, profile, shape, warnings)(10, 1e5)),
              10 + 1e5 * 8 * 256 * 2 / 1e6, 1e-6);
  const double pairs = 4096.0 * 4097 / 2;
  EXPECT_NEAR(in_us(PrefillAttentionTimer(gpu, profile, shape, warnings)(4096, pairs)),
              10 + (pairs + 4096 * kTileRows) * 32 * 4 * 128 / 1e8, 1e-6);
}

TEST(Profiles, BorrowedAndExtrapolatedTimesCarryAWarning) {
  const auto doubts = [](std::string_view name, const Matrix& matrix, double tokens) {
    const auto gpu = gpu_catalog().load<Gpu>(name);
    Warnings warnings;
    GemmTimer(gpu, default_profile(gpu, "vllm"), matrix, warnings).check_tokens(tokens, warnings);
    return warnings;
  };
  EXPECT_THAT(doubts("h100", {4096, 4096}, 1024), IsEmpty());
  EXPECT_THAT(doubts("h100", {4096, 4096}, 1e7), ElementsAre(HasSubstr("extrapolated")));
  EXPECT_THAT(doubts("h100-nvl", {4096, 4096}, 1024), ElementsAre(HasSubstr("borrowed")));
}

TEST(Profiles, NoBuiltInOneBeatsItsGpuOnALargeGemm) {
  for (const std::string_view name : node_catalog().names()) {
    const Gpu gpu = node_catalog().load<Node>(name).gpu;
    for (const std::string_view engine : {"vllm", "sglang", "trtllm"}) {
      Warnings warnings;
      const Matrix matrix{8192, 8192};
      const GemmTimer gemm(gpu, default_profile(gpu, engine), matrix, warnings);
      EXPECT_GT(gemm(1), matrix.bytes() / gpu.memory_bandwidth()) << name << " " << engine;
      EXPECT_GT(gemm(8192), Flops{2 * 8192 * matrix.parameters()} / gpu.peak(Dtype::kBf16))
          << name << " " << engine;
    }
  }
}

TEST(Profiles, ReadBackAsWrittenAndRefuseANewerFormat) {
  const std::string text = to_json_text(profile_catalog().load<Profile>("h100-vllm"));
  EXPECT_EQ(to_json_text(from_json_text<Profile>(text)), text);
  EXPECT_THAT(input_error([] { from_json_text<Profile>(R"({"format_version": 2})"); }),
              HasSubstr("newer moesim"));
}

Cluster priced_cluster() {
  return from_json_text<Cluster>(R"({"nodes": 2,
      "node": {"gpu": {"base": "h100", "idle_w": 100, "busy_w": 500, "max_w": 750},
               "host_w": 2000, "price": 200000},
      "fabric": {"switch_w": 1000, "nic_price": 1000, "switch_price": 20000, "cable_price": 500}})");
}

TEST(Costs, OwnedHardwareAddsUp) {
  const CostSettings settings{{}, 4, 1.5, 0.1, 100, 0.05, 500, 2};
  const Cost cost = estimate_cost(settings, {{priced_cluster(), 16, 0.5}}, gigabytes(1000), 1000);
  const double capex = 2 * 200'000 + 16 * 1000 + 20'000 + 16 * 500 + 2 * 500;
  const double drawn_kw = 2 * 2 + 16 * 0.3 + 1;
  const double rated_kw = 2 * 2 + 16 * 0.75 + 1;
  const double hours = 4 * 8760;
  const double tco = capex + drawn_kw * 1.5 * hours * 0.1 + rated_kw * 48 * 100 + capex * 4 * 0.05;
  EXPECT_NEAR(cost.capex_usd, capex, 1e-6);
  EXPECT_NEAR(cost.tco_usd, tco, 1e-6);
  EXPECT_NEAR(cost.usd_per_million_output_tokens, tco / hours / 3.6, 1e-9);
}

TEST(Costs, APartOfOneNodePaysItsShareAndNoFabric) {
  EXPECT_DOUBLE_EQ(estimate_cost({}, {{priced_cluster(), 2, 1}}, {}, 0).capex_usd, 200'000.0 / 4);
}

TEST(Costs, RentCoversEverything) {
  const Cost cost = estimate_cost({3.0}, {{priced_cluster(), 16, 0.5}}, gigabytes(1000), 1000);
  EXPECT_EQ(cost.capex_usd, 0);
  EXPECT_DOUBLE_EQ(cost.usd_per_hour, 16 * 3);
}

TEST(Costs, AnEstimatedPriceIsSaidToBeOne) {
  Warnings warnings;
  check_prices({}, priced_cluster(), warnings);
  check_prices({}, from_json_text<Cluster>(R"({"node": "hgx-h20"})"), warnings);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("hgx-h20 is an estimate")));
}

}  // namespace
}  // namespace moesim
