// DeepSeek sparse attention (DeepSeek-V3.2, GLM-5): latent attention over the `top_k` tokens that
// an indexer scores highest. Any token may be chosen, so all are cached, each with the indexer's
// key. A `sparse_shared` layer (GLM-5.2) reuses the last choice, and has no indexer of its own.
#include "models/attention/softmax.hpp"

namespace moesim::detail {
namespace {

// In FP8, FlashMLA keeps the rotary part in 16 bits and an FP32 scale for every 128 values: 656
// bytes for DeepSeek's 512 + 64.
Bytes sparse_latent_bytes(const Model& model) {
  const Attention& attention = model.attention;
  const Dtype dtype = model.precision.kv;
  if (dtype != Dtype::kFp8) return (attention.kv_rank + attention.rope_dim) * bytes_of(dtype);
  return Bytes{attention.kv_rank + 4.0 * ceil_div(attention.kv_rank, 128) +
               2.0 * attention.rope_dim};
}

AttentionLayer chosen_latents(const Model& model, int tp, op::Indexer indexer) {
  AttentionLayer layer =
      with_sparse_kernel(kLatentAttention.build(model, tp), {.kind = op::SparseKind::kLatent,
                                                             .hidden = model.hidden,
                                                             .top_k = model.indexer.top_k,
                                                             .indexer = indexer});
  layer.cache.per_token = sparse_latent_bytes(model);
  return layer;
}

AttentionLayer shared_sparse_attention(const Model& model, int tp) {
  return chosen_latents(model, tp, {});
}

// Every GPU runs the whole indexer. Its queries come from the query latent; its key, and a weight
// for each head, from the hidden state.
AttentionLayer sparse_attention(const Model& model, int tp) {
  const SparseIndexer& indexer = model.indexer;
  AttentionLayer layer = chosen_latents(model, tp, {indexer.heads, indexer.head_dim});
  const int query = model.attention.q_rank > 0 ? model.attention.q_rank : model.hidden;
  for (const Matrix& matrix :
       {Matrix{query, indexer.heads * indexer.head_dim, model.precision.attention},
        Matrix{model.hidden, indexer.head_dim + indexer.heads, {}}}) {
    layer.operators.push_back(gemm(matrix, Part::kAttention));
  }
  layer.cache.per_token += indexer_key_bytes(model);
  layer.vector_parameters += 2 * indexer.head_dim;  // the key's norm, which has a bias
  return layer;
}

std::string_view missing_sparse_shape(const Model& model) {
  return model.indexer.heads > 0 ? kLatentAttention.missing_key(model) : "indexer";
}

}  // namespace

const AttentionKind kSparseAttention{"sparse", missing_sparse_shape, sparse_attention};
const AttentionKind kSharedSparseAttention{"sparse_shared", missing_sparse_shape,
                                           shared_sparse_attention};

}  // namespace moesim::detail
