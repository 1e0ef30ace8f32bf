// Runs on Blackwell's and AMD's GPUs, and with their exchanges.
#include <fmt/format.h>

#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

// The first step of 1,024 tokens on each of 8 ranks. Each token takes 8 of 64 experts.
StepRecord step_on(std::string_view node, std::string_view exchange, const std::string& more = "") {
  return Watched(toy({R"("fidelity": "exact", "routing": "uniform",
      "model": {"experts": {"count": 64, "top_k": 8}}, "deployment": {"dp": 8, "ep": 8},
      "workload": {"requests": 16, "input_tokens": 1024, "output_tokens": 1})",
                      fmt::format(R"("cluster": {{"node": "{}", "nodes": 2}},
      "deployment": {{"all_to_all": "{}", "max_batch_tokens": 1024}})",
                                  node, exchange),
                      more}))
      .steps.front();
}

// A token misses a rank's 8 experts with a chance of C(56, 8) / C(64, 8) = 0.321.
TEST(LaterExchanges, SendATokenOnceToEachRankInTheFormatThatItsExpertsMultiply) {
  const double messages = 2 * 1024 * 7 * (1 - 0.321);
  const auto bytes = [&](const StepRecord& step) { return step.sent.nvlink.value / messages; };
  EXPECT_NEAR(bytes(step_on("mi355x", "mori")), 2048 + 16 + 2048, 40);
  EXPECT_NEAR(bytes(step_on("gb200-nvl72", "nvlink_one_sided",
                            R"("deployment": {"weight_dtype": "nvfp4"})")),
              576 + 16 + 2048, 30);
}

TEST(LaterExchanges, AFusedKernelHasNoExchangeBesideItInOneNvlinkDomain) {
  const StepRecord fused = step_on("hgx-b200", "mega_moe");
  const StepRecord apart = step_on("hgx-b200", "nvlink_one_sided");
  EXPECT_EQ(fused.time.communication, Seconds{});
  EXPECT_GT(apart.time.communication, Seconds{});
  EXPECT_EQ(fused.sent.nvlink, apart.sent.nvlink);
  const std::string wide = R"("deployment": {"dp": 16, "ep": 16, "evidence": "none"})";
  EXPECT_EQ(step_on("hgx-b200", "mega_moe", wide).time.total(),
            step_on("hgx-b200", "nvlink_one_sided", wide).time.total());
}

// The GB200 is a B200 with 11% more arithmetic.
TEST(OneChip, TakesAboutAsLongForItsExpertsInAnyNodeAndLessThanHopper) {
  const auto experts = [](std::string_view node) {
    return Watched(
               parse_scenario(fmt::format(R"({{"model": "deepseek-r1", "cluster": {{"node": "{}"}},
        "deployment": {{"phase": "prefill", "replicas": 1, "dp": 8, "ep": 8,
                        "all_to_all": "deepep_normal", "max_batch_tokens": 8192}},
        "workload": {{"requests": 40, "input_tokens": 2000, "output_tokens": 1}}}})",
                                          node)))
        .steps.front()
        .time.experts;
  };
  const Seconds b200 = experts("hgx-b200");
  EXPECT_NEAR(b200 / experts("gb200-nvl72"), 1.11, 0.15);
  EXPECT_LT(b200, experts("hgx-h200"));
}

}  // namespace
}  // namespace moesim
