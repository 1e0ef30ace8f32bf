// Sliding-window attention: each query sees the last `window` tokens.
#include "models/attention/softmax.hpp"

namespace moesim::detail {
namespace {

AttentionLayer sliding_attention(const Model& model, int tp) {
  return windowed_attention(model, tp, kLastTokensRule);
}

}  // namespace

const AttentionKind kSlidingAttention{"sliding", missing_window, sliding_attention};

}  // namespace moesim::detail
