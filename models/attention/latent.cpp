// Multi-head latent attention, as in DeepSeek-V2. A token caches one latent, which is
// both key and value for all heads, so every GPU holds a whole copy. Decoding absorbs the
// up-projections into the query and the output; prompts expand the latents to keys and values.
#include "models/attention/softmax.hpp"

namespace moesim::detail {
namespace {

AttentionLayer latent_attention(const Model& model, int tp) {
  const Attention& attention = model.attention;
  const WeightFormat format = model.precision.attention;
  const int heads = ceil_div(attention.heads, tp);
  const int latent = attention.kv_rank + attention.rope_dim;
  const int query = attention.head_dim + attention.rope_dim;
  const Matrix expand{attention.kv_rank, heads * (attention.head_dim + attention.value_dim),
                      format};
  AttentionLayer layer = softmax_attention(
      model, tp,
      {.projections = {{model.hidden, attention.q_rank + latent, format},
                       {attention.q_rank > 0 ? attention.q_rank : model.hidden, heads * query,
                        format},
                       expand,
                       {heads * attention.value_dim, model.hidden,
                        model.precision.attention_output_format()}},
       .decode = {true, heads, 1, latent, attention.kv_rank, model.precision.kv},
       .prefill = {true, heads, heads, query, attention.value_dim, model.precision.kv},
       .cached_values = latent,
       .small_kernels = 4});  // two norms and two absorptions
  if (const int gates = gate_values(attention, heads, attention.value_dim); gates > 0) {
    layer.operators.push_back(gemm({model.hidden, gates, format}, Part::kAttention));
    layer.operators.push_back(small_kernels(1));
  }
  layer.operators.push_back({op::CacheGemm{expand}, Part::kAttention});
  return layer;
}

std::string_view missing_latent(const Model& model) {
  return model.attention.latent() ? "" : "attention.kv_rank";
}

}  // namespace

const AttentionKind kLatentAttention{"latent", missing_latent, latent_attention};

}  // namespace moesim::detail
