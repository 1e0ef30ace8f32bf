// What a request keeps in each kind of attention, worked out from the published shapes.
#include "models/attention/kind.hpp"
#include "models/sizes.hpp"
#include "tests/models/configs.hpp"

namespace moesim {
namespace {

detail::AttentionCache layer_cache(const std::string& name, const detail::AttentionKind& kind,
                                   Dtype kv = Dtype::kBf16, int tp = 1) {
  Model model = load_model(name);
  model.precision.kv = kv;
  return kind.build(model, tp).cache;
}

constexpr double kIndexerKeyBytes = 128 + 4;  // FP8, and an FP32 scale

TEST(Caches, SparseAttentionKeepsEveryLatentAndTheIndexersKey) {
  const auto token = [](Dtype kv, int tp) {
    return layer_cache("deepseek-v3.2", detail::kSparseAttention, kv, tp).per_token.value;
  };
  EXPECT_EQ(token(Dtype::kBf16, 1), (512 + 64) * 2 + kIndexerKeyBytes);
  EXPECT_EQ(token(Dtype::kFp8, 1), 512 + 4 * 4 + 64 * 2 + kIndexerKeyBytes);
  EXPECT_EQ(token(Dtype::kFp8, 8), token(Dtype::kFp8, 1));
  EXPECT_EQ(cache_sizes(load_model("glm-5.2"), Dtype::kBf16).per_token.value,
            78 * (512 + 64) * 2 + 21 * kIndexerKeyBytes);
}

TEST(Caches, BlockSparseAttentionCutsItsKvHeadsButNotTheIndexersKey) {
  const auto token = [](Dtype kv, int tp) {
    return layer_cache("minimax-m3", detail::kBlockSparseAttention, kv, tp).per_token.value;
  };
  EXPECT_EQ(token(Dtype::kBf16, 1), 4 * 2 * 128 * 2 + 128 * 2);
  EXPECT_EQ(token(Dtype::kFp8, 4), 2 * 128 + 128 * 2);
}

TEST(Caches, CompressedAttentionKeepsAnEntryForManyTokensAndAWindow) {
  constexpr double kEntry = 448 + 8 + 64 * 2;  // FP8 values, their scales, and the rotary part
  const auto csa =
      layer_cache("deepseek-v4-flash", detail::kCompressedSparseAttention, Dtype::kFp8);
  EXPECT_EQ(csa.per_token.value, (kEntry + kIndexerKeyBytes) / 4);
  // Of 8 tokens, FP32 values and gates for two entries and two of the indexer's keys.
  EXPECT_EQ(csa.state.value, 128 * kEntry + 8 * 4 * 2 * 2 * (512 + 128));
  const auto hca = layer_cache("deepseek-v4-flash", detail::kCompressedAttention, Dtype::kBf16, 8);
  EXPECT_EQ(hca.per_token.value, 512 * 2 / 128);
  EXPECT_EQ(hca.state.value, 128 * 512 * 2 + 128 * 4 * 2 * 512);
  EXPECT_EQ(hca.reuse_tokens, 128);
  const auto window = layer_cache("deepseek-v4-flash", detail::kUncompressedAttention, Dtype::kFp8);
  EXPECT_EQ(window.per_token.value, kEntry);
  EXPECT_EQ(window.window, 128);
}

// An FP32 state, and the last three inputs of the convolution in 16 bits.
TEST(Caches, RecurrentLayersKeepAStateThatTensorParallelismCuts) {
  const auto kda = layer_cache("kimi-k3", detail::kKdaAttention, Dtype::kFp8, 8);
  EXPECT_EQ(kda.state.value, 12 * 128 * 128 * 4 + 3 * (3 * 12 * 128) * 2);
  const auto mamba = layer_cache("nemotron-3-super-120b-a12b", detail::kMamba2Attention);
  EXPECT_EQ(mamba.state.value, 128 * 64 * 128 * 4 + 3 * (128 * 64 + 2 * 8 * 128) * 2);
  for (const detail::AttentionCache& cache : {kda, mamba}) {
    EXPECT_EQ(cache.per_token, Bytes{});
    EXPECT_TRUE(cache.recurrent);
  }
}

TEST(Caches, SlidingLayersHaveTheirOwnShape) {
  const CacheSizes gemma = cache_sizes(load_model("gemma-4-26b-a4b"), Dtype::kBf16);
  EXPECT_EQ(gemma.per_token_beyond_window.value, 5 * 2 * (512 + 512) * 2);
  EXPECT_EQ((gemma.per_token - gemma.per_token_beyond_window).value, 25 * 8 * (256 + 256) * 2);
  const CacheSizes mimo = cache_sizes(load_model("mimo-v2-flash"), Dtype::kFp8);
  EXPECT_EQ(mimo.per_token_beyond_window.value, 9 * 4 * (192 + 128));
  EXPECT_EQ((mimo.per_token - mimo.per_token_beyond_window).value, 39 * 8 * (192 + 128));
}

}  // namespace
}  // namespace moesim
