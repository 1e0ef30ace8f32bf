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

// Over every earlier token.
AttentionLayer softmax_attention(const Model& model, int tp, const SoftmaxShape& shape);

// The model's full attention, over a window of Attention::window tokens.
AttentionLayer windowed_attention(const Model& model, int tp, const MaskRule& rule);
std::string_view missing_window(const Model& model);

}  // namespace moesim::detail
