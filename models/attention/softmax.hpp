// What the kinds that keep a KV cache have in common.
#pragma once

#include <string_view>
#include <vector>

#include "models/attention/kind.hpp"

namespace moesim::detail {

struct SoftmaxShape {
  std::vector<Matrix> projections;  // the input's first
  AttentionShape decode;
  AttentionShape prefill;
  int cached_values = 0;  // of a token
  int small_kernels = 0;  // besides the rotary embedding and the cache write
};

// The gates on the outputs of this GPU's heads.
inline int gate_values(const Attention& attention, int heads, int value_dim) {
  return (attention.output_gate ? heads * value_dim : 0) + (attention.head_gate ? heads : 0);
}

// Over every earlier token.
AttentionLayer softmax_attention(const Model& model, int tp, const SoftmaxShape& shape);

// The model's local attention, or else its full attention, over a window of Attention::window
// tokens.
AttentionLayer windowed_attention(const Model& model, int tp, const MaskRule& rule);
std::string_view missing_window(const Model& model);

// `dense` with its attention and small kernels replaced by `kernel`, which is given their shape.
AttentionLayer with_sparse_kernel(AttentionLayer dense, op::SparseAttention kernel);
// With the launches of all the kernels that it stands for.
Operator sparse_operator(const op::SparseAttention& kernel);
// A key of DeepSeek's indexer is always FP8, with one FP32 scale.
inline Bytes indexer_key_bytes(const Model& model) { return Bytes{model.indexer.head_dim + 4.0}; }

}  // namespace moesim::detail
