// Where the timings come from that a GPU's own profile lacks.
#include "hardware/profile.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

Warnings doubts_of(std::string_view name, std::string_view engine, KernelKey key) {
  const auto gpu = gpu_catalog().load<Gpu>(name);
  Warnings warnings;
  find_fit(gpu, default_profile(gpu, engine), key, warnings);
  return warnings;
}

auto lent_by(const std::string& profile) { return Contains(HasSubstr("the profile " + profile)); }

TEST(Borrowing, TheSameChipComesFirstAndThenTheSameArchitecture) {
  const KernelKey grouped{KernelFamily::kGroupedExperts, {Dtype::kFp8, true}};
  EXPECT_THAT(doubts_of("b200", "vllm", grouped), IsEmpty());
  EXPECT_THAT(doubts_of("mi325x", "vllm", grouped), lent_by("mi300x"));
  const KernelKey recurrence{KernelFamily::kKdaPrefill};
  EXPECT_THAT(doubts_of("gb200", "sglang", recurrence), lent_by("b200-sglang"));
  EXPECT_THAT(doubts_of("b300", "sglang", recurrence), lent_by("b300-vllm"));
  const KernelKey blocks{KernelFamily::kMsaDecode, {Dtype::kFp8}};
  EXPECT_THAT(doubts_of("gb200", "sglang", blocks), lent_by("b200-sglang"));
  EXPECT_THAT(doubts_of("b300", "vllm", blocks), lent_by("b200-vllm"));
  EXPECT_THAT(doubts_of("mi355x", "vllm", blocks), lent_by("h200-vllm"));
}

TEST(Borrowing, TensorRtLlmsSparseKernelsAreTheLastThatAnotherEngineTakes) {
  EXPECT_THAT(doubts_of("b200", "vllm", {KernelFamily::kMsaDecode}), lent_by("b200-vllm"));
}

TEST(Borrowing, ExpertsAloneNeverStandInForAKernelThatAlsoExchanges) {
  EXPECT_THAT(doubts_of("h100", "vllm", {KernelFamily::kFusedExperts}),
              Contains(HasSubstr("from w4a8_mxfp4 fused_experts")));
  EXPECT_THAT(
      doubts_of("b200", "vllm",
                {KernelFamily::kGroupedExperts, {.dtype = Dtype::kMxfp4, .activation_bits = 8}}),
      Not(Contains(HasSubstr("fused"))));
}

TEST(Borrowing, AFitThatMissedItsMeasurementsSaysSo) {
  const auto gpu = gpu_catalog().load<Gpu>("h100");
  Profile profile{.gpu = "h100", .kernels = {KernelFit{.origin = {"mine", 9, 0.4, 0.9}}}};
  Warnings warnings;
  find_fit(gpu, profile, KernelKey{}, warnings);
  EXPECT_THAT(warnings, Contains(HasSubstr("off by 40%")));
}

TEST(Borrowing, EveryGpuFindsEveryKernelAndCollective) {
  for (const std::string_view name : gpu_catalog().names()) {
    const auto gpu = gpu_catalog().load<Gpu>(name);
    const Profile profile = default_profile(gpu, "vllm");
    Warnings warnings;
    for (const auto& family : kKernelFamilies) {
      EXPECT_GT(find_fit(gpu, profile, KernelKey{family.value}, warnings).origin.points, 0)
          << name << " " << family.name;
    }
    for (const auto& operation : kCollectives) {
      for (const auto& transport : kTransports) {
        const CollectiveKey key{operation.value, transport.value};
        EXPECT_GT(find_fit(gpu, profile, key, warnings).origin.points, 0)
            << name << " " << title(key);
      }
    }
  }
}

}  // namespace
}  // namespace moesim
