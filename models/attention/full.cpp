// Full attention: each query sees every earlier token. Query heads share KV heads (GQA), which are
// replicated where there are fewer of them than GPUs.
#include "models/attention/softmax.hpp"

namespace moesim::detail {
namespace {

int qk_norm_kernels(QkNorm norm) {
  // Across all heads, for queries and for keys: a cast, a variance, joining the shards', and
  // scaling.
  if (norm == QkNorm::kAllHeads) return 8;
  return norm == QkNorm::kPerHead ? 2 : 0;
}

// A model that describes a latent uses it in all its softmax layers.
AttentionLayer full_attention(const Model& model, int tp) {
  const Attention& attention = model.attention;
  if (attention.latent()) return kLatentAttention.build(model, tp);
  const AttentionShape shape{
      .heads = ceil_div(attention.heads, tp),
      .kv_heads = ceil_div(attention.kv_heads, tp),
      .qk_dim = attention.head_dim,
      .value_dim = attention.value_dim > 0 ? attention.value_dim : attention.head_dim,
      .kv_dtype = model.precision.kv};
  const int queries = shape.heads * shape.qk_dim;
  const int outputs = shape.heads * shape.value_dim;
  const int keys = shape.kv_heads * shape.qk_dim;
  const int values = shape.kv_heads * shape.value_dim;
  const int inputs = queries + gate_values(attention, shape.heads, shape.value_dim) + keys +
                     (attention.key_is_value ? 0 : values);
  return softmax_attention(
      model, tp,
      {.projections = {{model.hidden, inputs, model.precision.attention},
                       {outputs, model.hidden, model.precision.attention_output_format()}},
       .decode = shape,
       .prefill = shape,
       .cached_values = keys + values,
       .small_kernels = qk_norm_kernels(attention.qk_norm) + (attention.head_gate ? 1 : 0)});
}

}  // namespace

const AttentionKind kFullAttention{"full", [](const Model&) { return std::string_view{}; },
                                   full_attention};

}  // namespace moesim::detail
