// Chunked attention, as in Llama 4: each query sees the earlier tokens of its own chunk of
// `window`.
#include "models/attention/softmax.hpp"

namespace moesim::detail {
namespace {

KeysRead chunked_keys(int window, int cached) {
  return {cached % window, 1, window - cached % window};
}

double chunked_pairs(int window, int tokens) {
  const int whole = tokens / window;
  return whole * causal_pairs(window) + causal_pairs(tokens % window);
}

constexpr MaskRule kChunkedMask{chunked_keys, chunked_pairs};

AttentionLayer chunked_attention(const Model& model, int tp) {
  return windowed_attention(model, tp, kChunkedMask);
}

}  // namespace

const AttentionKind kChunkedAttention{"chunked", missing_window, chunked_attention};

}  // namespace moesim::detail
