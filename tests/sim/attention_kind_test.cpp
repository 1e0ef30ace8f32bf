#include "models/attention/softmax.hpp"
#include "sim/scheduling/decode_set.hpp"
#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

// A kind that the simulator has never heard of: it sees the first 32 tokens alone, keeps a state
// beside them, and stores that state every 100 tokens.
constexpr int kOpeningTokens = 32;
constexpr Bytes kOpeningState{1000};

constexpr detail::MaskRule kOpeningMask{
    [](int window, int cached) {
      return cached < window ? detail::KeysRead{cached, 1, window - cached}
                             : detail::KeysRead{window};
    },
    [](int window, int tokens) { return 1.0 * window * tokens; }};

constexpr detail::AttentionKind kOpeningAttention{
    "opening", [](const Model&) { return std::string_view{}; },
    [](const Model& model, int tp) {
      Model own = model;
      own.attention.window = kOpeningTokens;
      detail::AttentionLayer layer = detail::windowed_attention(own, tp, kOpeningMask);
      layer.cache.state = kOpeningState;
      layer.cache.reuse_tokens = 100;
      return layer;
    }};

Scenario with_opening_layer(const std::string& change = "") {
  Scenario scenario = toy({change});
  detail::set_attention_kind(scenario.model.layers[0], kOpeningAttention);
  return scenario;
}

TEST(AttentionKinds, ANewOneSaysWhatARequestCaches) {
  const double layer_token = kToyTokenBytes / 2;
  EXPECT_EQ(memory_of(with_opening_layer()).footprint.of(500).value,
            (500 + kOpeningTokens) * layer_token + kOpeningState.value);
}

// Of two full layers one is replaced, and then each costs half of what two of its kind do.
TEST(AttentionKinds, ANewOneIsTimedByItsOwnMask) {
  const std::string workload =
      R"("workload": {"requests": 1, "input_tokens": 5000, "output_tokens": 2})";
  const auto decode_us = [](const Scenario& scenario) {
    return in_us(Watched(scenario).steps.back().time.attention);
  };
  const double full = decode_us(toy({workload}));
  const double narrow = decode_us(toy(
      {workload, R"("model": {"attention_pattern": ["sliding"], "attention": {"window": 32}})"}));
  EXPECT_LT(narrow, full);
  EXPECT_NEAR(decode_us(with_opening_layer(workload)), (full + narrow) / 2, 1e-9);
}

// The second request finds the 256 shared tokens, and the last stored state among them is at 200.
TEST(AttentionKinds, ANewOneSaysHowMuchOfAPrefixIsReused) {
  const std::string workload = R"("workload": {"concurrency": 1, "requests": 2,
      "system_prompt_tokens": 256, "input_tokens": 300, "output_tokens": 1})";
  EXPECT_EQ(simulate(toy({workload})).tokens.cached, 256);
  EXPECT_EQ(simulate(with_opening_layer(workload)).tokens.cached, 200);
}

TEST(AttentionKinds, SlidingAndChunkedLayersOfOneModelEachReadTheirOwnKeys) {
  const auto masks = detail::windowed_masks(
      toy({R"("model": {"attention_pattern": ["sliding", "chunked"], "attention": {"window": 8}})"})
          .model);
  ASSERT_EQ(masks.size(), 2);
  DecodeSet summing(16, masks, 1);
  DecodeSet visiting(16, {}, 1);
  for (DecodeSet* set : {&summing, &visiting}) {
    Sequence early{.request = {.output_tokens = 100}, .computed = 3};
    Sequence late{.request = {.output_tokens = 100}, .computed = 13, .admission = 1};
    set->join(early);
    set->join(late);
    std::vector<Sequence*> completed;
    for (int step = 0; step < 30; ++step) {
      EXPECT_EQ(set->keys_read(masks[0]), std::min(3 + step, 8) + 8);
      EXPECT_EQ(set->keys_read(masks[1]), (3 + step) % 8 + (13 + step) % 8);
      set->advance(completed);
    }
  }
}

TEST(AttentionKinds, LatentIsWhatFullMeansInAModelWithALatent) {
  const std::string latent = R"("model": {"attention_pattern": ["latent"]})";
  const std::string shape = R"("model": {"attention": {"kv_rank": 512, "rope_dim": 64}})";
  EXPECT_EQ(memory_of(toy({latent, shape})).footprint.of(1).value, 2 * (512 + 64) * 2);
  EXPECT_EQ(simulate(toy({latent, shape})).duration_s, simulate(toy({shape})).duration_s);
  EXPECT_THAT(input_error([&] { toy({latent}); }), testing::HasSubstr("attention.kv_rank"));
}

}  // namespace
}  // namespace moesim
