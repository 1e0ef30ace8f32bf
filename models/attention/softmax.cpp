#include "models/attention/softmax.hpp"

namespace moesim::detail {
namespace {

// Biases, inner norms and sinks.
double softmax_vectors(const Model& model, int tp, const Matrix& input) {
  const Attention& attention = model.attention;
  const int heads = ceil_div(attention.heads, tp);
  double count = attention.q_rank + attention.kv_rank;
  if (attention.qk_norm == QkNorm::kPerHead) count += 2 * attention.head_dim;
  if (attention.qk_norm == QkNorm::kAllHeads) {
    count += 1.0 * (heads + ceil_div(attention.kv_heads, tp)) * attention.head_dim;
  }
  if (attention.qkv_bias) count += input.outputs;
  if (attention.output_bias) count += model.hidden;
  if (attention.sinks) count += heads;
  return count;
}

// Of a token. The rotary embedding reads and writes its queries and keys, and so does one more
// kernel where they are normed or put together from parts.
Bytes head_traffic(const SoftmaxShape& shape) {
  const AttentionShape& heads = shape.prefill;
  const int passes = shape.small_kernels > 0 ? 4 : 2;
  return 1.0 * passes * (heads.heads + heads.kv_heads) * heads.qk_dim * bytes_of(Dtype::kBf16);
}

}  // namespace

// A cached block is valid for any request that starts with its tokens, so any prefix can be reused.
AttentionLayer softmax_attention(const Model& model, int tp, const SoftmaxShape& shape) {
  AttentionLayer layer{
      .operators = {{.kind = op::DecodeAttention{shape.decode},
                     .part = Part::kAttention,
                     .launches = 1},
                    {op::PrefillAttention{shape.prefill}, Part::kAttention},
                    small_kernels(2 + shape.small_kernels, {}, head_traffic(shape))},
      .cache = {.per_token = shape.cached_values * bytes_of(model.precision.kv), .reuse_tokens = 1},
      .vector_parameters = softmax_vectors(model, tp, shape.projections.front())};
  for (const Matrix& matrix : shape.projections) {
    layer.operators.push_back(gemm(matrix, Part::kAttention));
  }
  if (model.attention.qk_norm == QkNorm::kAllHeads) {  // the shards sum two FP32 variances a token
    layer.operators.push_back({.kind = op::AllReduce{Bytes{8}}, .group = Group::kTensorParallel});
  }
  return layer;
}

// Assumptions: wherever the other layers' blocks hit, the window before that point is still cached;
// and work on the cached tokens, of which a window holds few, costs nothing.
AttentionLayer windowed_attention(const Model& model, int tp, const MaskRule& rule) {
  const AttentionMask mask{&rule, model.attention.window};
  Model local = model;
  local.attention = model.local_attention.value_or(model.attention);
  AttentionLayer layer = kFullAttention.build(local, tp);
  layer.cache.window = mask.window;
  std::erase_if(layer.operators, [](const Operator& each) {
    return std::holds_alternative<op::CacheGemm>(each.kind);
  });
  for (Operator& each : layer.operators) {
    if (auto* decode = std::get_if<op::DecodeAttention>(&each.kind)) decode->mask = mask;
    if (auto* prefill = std::get_if<op::PrefillAttention>(&each.kind)) prefill->mask = mask;
  }
  return layer;
}

std::string_view missing_window(const Model& model) {
  return model.attention.window > 0 ? "" : "attention.window";
}

AttentionLayer with_sparse_kernel(AttentionLayer dense, op::SparseAttention kernel) {
  for (const Operator& each : dense.operators) {
    if (const auto* all = std::get_if<op::DecodeAttention>(&each.kind)) kernel.shape = all->shape;
  }
  std::erase_if(dense.operators, [](const Operator& each) {
    return !std::holds_alternative<op::Gemm>(each.kind) &&
           !std::holds_alternative<op::AllReduce>(each.kind);
  });
  dense.operators.push_back(sparse_operator(kernel));
  return dense;
}

// Assumptions: attention with its norms, rotary embedding and cache write is 7 launches; an indexer
// adds 6 (a norm, rotation, quantising, its cache write, scores and top-k), and pooling 2.
Operator sparse_operator(const op::SparseAttention& kernel) {
  const int launches = 7 + (kernel.indexer.heads > 0 ? 6 : 0) + (kernel.compression > 1 ? 2 : 0);
  return {.kind = kernel, .part = Part::kAttention, .launches = 1.0 * launches};
}

}  // namespace moesim::detail
