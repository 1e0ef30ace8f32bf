// Sliding-window attention: each query sees the last `window` tokens.
#include <algorithm>

#include "models/attention/softmax.hpp"

namespace moesim::detail {
namespace {

KeysRead sliding_keys(int window, int cached) {
  return cached < window ? KeysRead{cached, 1, window - cached} : KeysRead{window};
}

double sliding_pairs(int window, int tokens) {
  return causal_pairs(std::min(tokens, window)) + 1.0 * std::max(0, tokens - window) * window;
}

constexpr MaskRule kSlidingMask{sliding_keys, sliding_pairs};

AttentionLayer sliding_attention(const Model& model, int tp) {
  return windowed_attention(model, tp, kSlidingMask);
}

}  // namespace

const AttentionKind kSlidingAttention{"sliding", missing_window, sliding_attention};

}  // namespace moesim::detail
