#include <fmt/format.h>

#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

Scenario on_eight_gpus(const char* model, int cp, const std::string& more = "") {
  return parse_scenario(
      fmt::format(R"({{"model": "{}", "cluster": {{"node": "hgx-h200", "nodes": 1}},
      "deployment": {{"tp": 8, "cp": {}, "kv_dtype": "bf16", "evidence": "none"}},
      "workload": {{"requests": 2, "input_tokens": 100000, "output_tokens": 4}}}})",
                  model, cp),
      more.empty() ? std::vector<std::string>{} : std::vector{more});
}

// A latent of 576 values in each of 61 layers, of which tp gives every GPU a copy. Qwen3's 4 KV
// heads of 2 x 128 values, in 94 layers, are on two GPUs each, so only a cp of 2 saves anything.
TEST(ContextParallelism, DividesTheKvThatTpWouldCopy) {
  const auto token_bytes = [](const char* model, int cp) {
    return memory_of(on_eight_gpus(model, cp)).footprint.per_token.value;
  };
  EXPECT_EQ(token_bytes("deepseek-v3", 1), 61 * 576 * 2);
  EXPECT_EQ(token_bytes("deepseek-v3", 8), 61 * 576 * 2 / 8);
  EXPECT_EQ(token_bytes("qwen3-235b-a22b", 1), 94 * 256 * 2);
  EXPECT_EQ(token_bytes("qwen3-235b-a22b", 2), 94 * 256);
  EXPECT_EQ(token_bytes("qwen3-235b-a22b", 4), 94 * 256);
  EXPECT_TRUE(check_launch(resolve(on_eight_gpus("qwen3-235b-a22b", 2))).possible);
  EXPECT_THAT(check_launch(resolve(on_eight_gpus("qwen3-235b-a22b", 4))).reasons,
              testing::Contains(testing::HasSubstr("KV heads")));
}

// Each GPU reads 100,000 latents without cp, which takes 1.5 ms at the H200's 4.8 TB/s. With it, it
// gathers 128 heads' queries of 576 values, and sums their outputs of 512, round a ring of 8.
TEST(ContextParallelism, TradesReadingForSendingInDecode) {
  const Watched plain(on_eight_gpus("deepseek-v3", 1, "deployment.phase=decode"));
  const Watched split(on_eight_gpus("deepseek-v3", 8, "deployment.phase=decode"));
  ASSERT_EQ(split.steps[0].tokens, 1);
  const double reading_s = 1e5 * 61 * 576 * 2 / 4.8e12;
  EXPECT_GT(in_seconds(plain.steps[0].time.attention - split.steps[0].time.attention),
            0.5 * reading_s);
  EXPECT_GT(split.steps[0].time.communication, plain.steps[0].time.communication);
  EXPECT_NEAR((split.steps[0].sent.nvlink - plain.steps[0].sent.nvlink).value,
              61 * 128 * (576 + 512) * 2 * 7 / 8.0, 1);
}

// A chunk of a dense prompt gathers its context first, and computes as before. A sparse one also
// divides its indexer's work, which tp repeats on every GPU.
TEST(ContextParallelism, ShortensOnlyASparsePrompt) {
  const Watched plain(on_eight_gpus("deepseek-v3", 1, "deployment.phase=prefill"));
  const Watched split(on_eight_gpus("deepseek-v3", 8, "deployment.phase=prefill"));
  EXPECT_EQ(split.steps[1].time.attention, plain.steps[1].time.attention);
  EXPECT_NEAR((split.steps[1].sent.nvlink - plain.steps[1].sent.nvlink).value,
              2.0 * split.steps[1].tokens * 61 * 576 * 2 * 7 / 8, 1);
  const auto ttft_ms = [](int cp) {
    return simulate_as_given(on_eight_gpus("deepseek-v3.2", cp, "deployment.phase=prefill"))
        .latency_ms.ttft.mean;
  };
  EXPECT_LT(ttft_ms(8), 0.8 * ttft_ms(1));
}

TEST(ContextParallelism, DividesTp) {
  EXPECT_THAT([] { resolve(on_eight_gpus("deepseek-v3", 3)); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("deployment.cp")));
}

}  // namespace
}  // namespace moesim
