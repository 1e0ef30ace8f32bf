// Sparse attention, recurrences, hyper-connections and narrow formats, against answers on paper.
#include "hardware/hyper_times.hpp"
#include "hardware/recurrence_times.hpp"
#include "hardware/sparse_times.hpp"
#include "tests/support/files.hpp"

namespace moesim::detail {
namespace {

// 1e6 bytes and 1e8 16-bit FLOPs a microsecond, all of which each kernel reaches after 10 us.
class PaperKernels : public testing::Test {
 protected:
  PaperKernels() {
    for (const auto& family : kKernelFamilies) {
      for (const auto& format : kKernelFormats) {
        profile.kernels.push_back({{family.value, format.value}, 10, 1, 1, 0, 1});
      }
    }
  }

  double sparse_us(const op::SparseAttention& attention, bool prompts, const SparseWork& work) {
    return in_us(SparseAttentionTimer(gpu, profile, attention, prompts, warnings)(work));
  }

  double recurrence_us(op::RecurrenceKind kind, bool prompts, const RecurrenceWork& work) {
    const op::Recurrence layer{Bytes{1e6}, Flops{1e6}, kind, 2, 4, 128, 128};  // 1,024 channels
    return in_us(RecurrenceTimer(gpu, profile, layer, prompts, warnings)(work));
  }

  Gpu gpu{.name = "plain",
          .memory_gb_per_s = 1000,
          .bf16_tflops = 100,
          .fp8_tflops = 200,
          .fp4_tflops = 400};
  Profile profile{.gpu = "plain"};
  Warnings warnings;
};

TEST_F(PaperKernels, SparseAttentionSeesTopKButItsIndexerScoresTheWholeContext) {
  op::SparseAttention attention{.shape = {true, 64, 1, 576, 512, Dtype::kBf16}, .top_k = 2048};
  const double block_us = 10 + 10.0 * 2048 * 64 * 2 * (576 + 512) / 1e8;
  EXPECT_NEAR(sparse_us(attention, false, {10, 10, 1e5, 20480}), block_us, 1e-6);
  EXPECT_NEAR(sparse_us(attention, false, {10, 10, 1e6, 20480}), block_us, 1e-6);
  attention.indexer = {64, 128};
  EXPECT_NEAR(sparse_us(attention, false, {10, 10, 1e6, 20480}),
              block_us + 10 + 1e6 * 64 * 2 * 128 / 1e8, 1e-6);
  EXPECT_EQ(sparse_us(attention, false, {}), 0);
}

TEST_F(PaperKernels, CompressedAttentionSeesPooledEntriesAndItsWindow) {
  op::SparseAttention attention{.kind = op::SparseKind::kCompressed,
                                .shape = {true, 64, 1, 512, 512, Dtype::kBf16},
                                .compression = 128,
                                .window = 128};
  EXPECT_NEAR(sparse_us(attention, false, {1, 1, 128'000, 128'000, 128}),
              10 + (1000 + 128) * 64 * 2 * 1024 / 1e8, 1e-6);
  attention.compression = 4;
  attention.top_k = 512;
  // The first 2,048 tokens see all before them, and the next 100 see 512 entries of 4 tokens.
  EXPECT_EQ(sparse_masks(attention).chosen.pairs(2148), 2048 * 2049 / 2 + 100 * 2048);
}

TEST_F(PaperKernels, DecodingReadsEachStateAndWritesOneForEachToken) {
  using enum op::RecurrenceKind;
  EXPECT_NEAR(recurrence_us(kKda, false, {8, 8}), 10 + 8 + 8, 1e-6);
  EXPECT_NEAR(recurrence_us(kKda, false, {8, 24}), 10 + 8 + 24, 1e-6);
  EXPECT_NEAR(recurrence_us(kGatedDelta, false, {8, 8}), 26 + 10 + 8 * 1024 * 4 / 1e6, 1e-6);
}

TEST_F(PaperKernels, APromptKeepsItsStateOnTheChip) {
  EXPECT_NEAR(recurrence_us(op::RecurrenceKind::kMamba2, true, {1, 1e4}),
              10 + 1e4 * 1e6 / 1e8 + 10 + 1e4 * 1024 * 4 / 1e6, 1e-6);
}

TEST_F(PaperKernels, HyperConnectionsMoveEachStreamTwiceOnEitherSideOfABlock) {
  const HyperConnectionTimer site(gpu, profile, {1000, 4}, warnings);
  EXPECT_NEAR(in_us(site(100)), 2 * (10 + 100 * (2 * 4 + 1) * 1000 * 2 / 1e6), 1e-6);
}

TEST_F(PaperKernels, TheActivationsDecideThePeakOfMxfp4) {
  const auto busy_us = [&](int bits) {
    const Matrix matrix{1000, 1000, {.dtype = Dtype::kMxfp4, .activation_bits = bits}};
    return in_us(GemmTimer(gpu, profile, matrix, warnings)(6400)) - 10;
  };
  EXPECT_NEAR(busy_us(16), 128, 1e-6);
  EXPECT_NEAR(busy_us(8), 64, 1e-6);
  EXPECT_NEAR(busy_us(4), 32, 1e-6);
  gpu.fp4_tflops = 0;
  EXPECT_NEAR(busy_us(8), 128, 1e-6);
}

TEST_F(PaperKernels, AttentionInFp8MayPassThe16BitPeakButNotItsOwn) {
  const auto busy_us = [&](double share, Dtype cache) {
    for (KernelFit& fit : profile.kernels) fit.peak_share = share;
    const AttentionShape shape{false, 1, 1, 128, 128, cache};
    return in_us(PrefillAttentionTimer(gpu, profile, shape, warnings)(1e4, 5e7)) - 10;
  };
  const double at_peak = busy_us(1, Dtype::kBf16);
  EXPECT_NEAR(busy_us(1.5, Dtype::kBf16), at_peak, 1e-6);
  EXPECT_NEAR(busy_us(1.5, Dtype::kFp8), at_peak / 1.5, 1e-6);
  EXPECT_NEAR(busy_us(3, Dtype::kFp8), at_peak / 2, 1e-6);
}

TEST_F(PaperKernels, WideTilesSlowTheWeightsOfExperts) {
  for (KernelFit& fit : profile.kernels) {
    fit.wide_tile_cost = 1;
    fit.wide_tile_rows = 16;
  }
  // 64 tokens x top-2 over the 8 experts held is 16 rows each. An expert has 3e6 bytes.
  const ExpertTimer experts(gpu, profile, {1000, 500, 64, 2}, false, warnings);
  EXPECT_NEAR(in_us(experts({64, 16, 8, 8, 8})), 10 + 1.5 * 8 * 3, 1e-6);
}

}  // namespace
}  // namespace moesim::detail
