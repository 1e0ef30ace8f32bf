// A prefix hit on a recurrent layer needs a stored copy of its state.
#include "sim/scheduling/kv_memory.hpp"
#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

std::string hybrid_with(const std::string& kind) {
  return R"("model": {"attention_pattern": [")" + kind + R"(", "full"], "linear_attention": {
      "key_heads": 2, "value_heads": 2, "key_dim": 16, "value_dim": 16, "conv_kernel": 4}})";
}

// The second request finds the shared blocks but no state at their end, and stores one there.
TEST(RecurrentPrefixes, ASystemPromptHitsFromItsThirdUse) {
  const std::string workload = R"("workload": {"concurrency": 1, "requests": 4,
      "system_prompt_tokens": 256, "input_tokens": 300, "output_tokens": 1})";
  EXPECT_EQ(simulate(toy({workload})).tokens.cached, 3 * 256);
  for (const std::string kind : {"linear", "kda", "mamba2"}) {
    EXPECT_EQ(simulate(toy({workload, hybrid_with(kind)})).tokens.cached, 2 * 256) << kind;
  }
}

// The first turn computes 119 tokens, of which 112 fill whole blocks.
TEST(RecurrentPrefixes, ATurnResumesFromTheEndOfTheLastReply) {
  const std::string workload = R"("workload": {"concurrency": 1, "requests": 2,
      "conversation": {"turns": 2}, "input_tokens": 100, "output_tokens": 20})";
  EXPECT_EQ(simulate(toy({workload, hybrid_with("linear")})).tokens.cached, 112);
}

// A byte a token, in blocks of 10, and a state of 100 bytes.
class StoredStates : public testing::Test {
 protected:
  static MemoryPlan plan() {
    MemoryPlan plan;
    plan.kv = Bytes{1000};
    plan.footprint.per_token = Bytes{1};
    plan.footprint.fixed = plan.footprint.stored_state = Bytes{100};
    return plan;
  }

  // Five tokens past its whole blocks.
  static Sequence prompt(const std::vector<std::uint64_t>& blocks) {
    Sequence sequence;
    sequence.request.input_tokens = 10 * static_cast<int>(blocks.size()) + 5;
    sequence.request.output_tokens = 1;
    sequence.request.block_tokens = 10;
    sequence.request.block_hashes = blocks;
    return sequence;
  }

  // Returns the tokens that were cached.
  int serve(const std::vector<std::uint64_t>& blocks) {
    Sequence sequence = prompt(blocks);
    const int tokens = sequence.request.input_tokens;
    const int cached = memory_.admit(sequence, tokens, 0).value_or(-1);
    memory_.share(sequence, tokens);
    memory_.store_states(sequence, cached, tokens);
    memory_.release(sequence.request, sequence.lease, tokens);
    return cached;
  }

  KvMemory memory_{plan(), 10, true};
};

TEST_F(StoredStates, AHitFallsBackToTheLastOne) {
  EXPECT_EQ(serve({1, 2}), 0);
  EXPECT_EQ(serve({1, 2, 3, 4, 5}), 20);
  EXPECT_EQ(serve({1, 2, 3, 4, 6}), 20);
  EXPECT_EQ(serve({1, 2, 3, 4, 7}), 40);
  EXPECT_EQ(serve({1, 8}), 0);
}

TEST_F(StoredStates, TakeMemoryUntilItIsWanted) {
  serve({1, 2, 3, 4});
  EXPECT_TRUE(memory_.empty());
  ASSERT_TRUE(memory_.take_blocks(86));  // which leaves 140 bytes, for four blocks and a state
  EXPECT_EQ(memory_.cached_tokens(prompt({1, 2, 3, 4})), 40);
  ASSERT_TRUE(memory_.take_blocks(1));
  EXPECT_EQ(memory_.cached_tokens(prompt({1, 2, 3, 4})), 0);
}

}  // namespace
}  // namespace moesim
