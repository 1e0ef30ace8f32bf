// MiniMax sparse attention (MiniMax-M3): grouped-query attention over the blocks of tokens that an
// indexer scores highest, `top_k` tokens in all. The indexer's heads are cut like the KV heads that
// they choose for, and every GPU caches its one key, in 16 bits as vLLM does by default.
#include "models/attention/softmax.hpp"

namespace moesim::detail {
namespace {

AttentionLayer block_sparse_attention(const Model& model, int tp) {
  const SparseIndexer& indexer = model.indexer;
  const int heads = ceil_div(indexer.heads, tp);
  AttentionLayer layer =
      with_sparse_kernel(kFullAttention.build(model, tp), {.kind = op::SparseKind::kBlocks,
                                                           .hidden = model.hidden,
                                                           .top_k = indexer.top_k,
                                                           .indexer = {heads, indexer.head_dim}});
  // Engines fuse its queries and key into the first projection.
  std::get<op::Gemm>(layer.operators.front().kind).matrix.outputs += (heads + 1) * indexer.head_dim;
  layer.cache.per_token += indexer.head_dim * bytes_of(Dtype::kBf16);
  layer.vector_parameters += 2 * indexer.head_dim;  // the norms of its queries and key
  return layer;
}

std::string_view missing_indexer(const Model& model) {
  return model.indexer.heads > 0 ? "" : "indexer";
}

}  // namespace

const AttentionKind kBlockSparseAttention{"block_sparse", missing_indexer, block_sparse_attention};

}  // namespace moesim::detail
