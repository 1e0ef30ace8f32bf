// DeepSeek-V4's attention. All heads read one cached entry, as both key and value, so every GPU
// holds a whole copy. A query sees the entries of the last `window` tokens, and also:
//
//   compressed_sparse (CSA)  the `top_k` best entries that each pool `sparse_ratio` tokens
//   compressed (HCA)         all entries that each pool `ratio` tokens
//   uncompressed             nothing more
#include "models/attention/softmax.hpp"

namespace moesim::detail {
namespace {

int entry_values(const Model& model) { return model.attention.kv_rank + model.attention.rope_dim; }

// In FP8, FlashMLA keeps the rotary part in 16 bits and a byte of scale for every 64 values, padded
// to 8: 584 bytes for DeepSeek's 448 + 64.
Bytes entry_bytes(const Model& model) {
  const Attention& attention = model.attention;
  if (model.precision.kv != Dtype::kFp8) return entry_values(model) * bytes_of(model.precision.kv);
  return Bytes{attention.kv_rank + 8.0 * ceil_div(attention.kv_rank, 8 * 64) +
               2.0 * attention.rope_dim};
}

// The projections and the window. The output is projected in two steps, the first group by group.
AttentionLayer window_and_entries(const Model& model, int tp, op::SparseAttention kernel) {
  const Attention& attention = model.attention;
  const WeightFormat format = model.precision.attention;
  const int entry = entry_values(model);
  const int heads = ceil_div(attention.heads, tp);
  const int group_values = attention.heads / model.compressed.output_groups * entry;
  const int reduced = ceil_div(model.compressed.output_groups, tp) * model.compressed.output_rank;
  kernel.kind = op::SparseKind::kCompressed;
  kernel.shape = {true, heads, 1, entry, entry, model.precision.kv};
  kernel.hidden = model.hidden;
  kernel.window = attention.window;
  return {.operators = {gemm({model.hidden, attention.q_rank + entry, format}, Part::kAttention),
                        gemm({attention.q_rank, heads * entry, format}, Part::kAttention),
                        sparse_operator(kernel),
                        gemm({group_values, reduced, format}, Part::kAttention),
                        gemm({reduced, model.hidden, model.precision.attention_output_format()},
                             Part::kAttention)},
          // Two norms, and the sinks.
          .vector_parameters = 1.0 * attention.q_rank + entry + (attention.sinks ? heads : 0)};
}

// A compressor projects each token to `values` and as many gates, once for each of the `spans`
// entries that the token is pooled into. It keeps those of unfinished entries in FP32.
void add_compressor(AttentionLayer& layer, const Model& model, int values, int ratio, int spans) {
  constexpr Bytes kFp32{4};
  const int projected = 2 * spans * values;
  layer.operators.push_back(gemm({model.hidden, projected, {}}, Part::kAttention));
  layer.vector_parameters += 1.0 * ratio * spans * values + values;  // position biases, and a norm
  layer.cache.state += 1.0 * spans * ratio * projected * kFp32;
}

// Assumption: as in sliding layers, the window before a cached prefix's end is still there.
AttentionLayer pooled(const Model& model, int tp, const op::SparseAttention& kernel, int spans) {
  AttentionLayer layer = window_and_entries(model, tp, kernel);
  layer.cache = {.per_token = entry_bytes(model) / kernel.compression,
                 .state = model.attention.window * entry_bytes(model),
                 .reuse_tokens = kernel.compression};
  add_compressor(layer, model, entry_values(model), kernel.compression, spans);
  return layer;
}

// Neighbouring entries overlap. Every GPU runs the whole indexer, which pools keys of its own.
AttentionLayer compressed_sparse_attention(const Model& model, int tp) {
  constexpr int kSpans = 2;
  const SparseIndexer& indexer = model.indexer;
  const int ratio = model.compressed.sparse_ratio;
  AttentionLayer layer = pooled(
      model, tp,
      {.top_k = indexer.top_k, .compression = ratio, .indexer = {indexer.heads, indexer.head_dim}},
      kSpans);
  add_compressor(layer, model, indexer.head_dim, ratio, kSpans);
  for (const Matrix& matrix :
       {Matrix{model.attention.q_rank, indexer.heads * indexer.head_dim, model.precision.attention},
        Matrix{model.hidden, indexer.heads, {}}}) {
    layer.operators.push_back(gemm(matrix, Part::kAttention));
  }
  layer.cache.per_token += indexer_key_bytes(model) / ratio;
  return layer;
}

AttentionLayer compressed_attention(const Model& model, int tp) {
  return pooled(model, tp, {.compression = model.compressed.ratio}, 1);
}

AttentionLayer uncompressed_attention(const Model& model, int tp) {
  AttentionLayer layer = window_and_entries(model, tp, {.compression = 0});
  layer.cache = {.per_token = entry_bytes(model), .window = model.attention.window};
  return layer;
}

std::string_view missing_compressed_shape(const Model& model) {
  if (model.compressed.ratio == 0) return "compressed_attention";
  if (!model.attention.latent()) return "attention.kv_rank";
  return model.attention.q_rank == 0 ? "attention.q_rank" : missing_window(model);
}

std::string_view missing_compressed_indexer(const Model& model) {
  return model.indexer.heads > 0 ? missing_compressed_shape(model) : "indexer";
}

}  // namespace

const AttentionKind kCompressedSparseAttention{"compressed_sparse", missing_compressed_indexer,
                                               compressed_sparse_attention};
const AttentionKind kCompressedAttention{"compressed", missing_compressed_shape,
                                         compressed_attention};
const AttentionKind kUncompressedAttention{"uncompressed", missing_compressed_shape,
                                           uncompressed_attention};

}  // namespace moesim::detail
