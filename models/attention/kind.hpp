// The kinds of attention. Each is one file of this folder, and owns its operators, what it caches
// for a request and when a cached prefix can be reused. Sizes, memory, the scheduler and the step
// know a kind only through AttentionLayer. docs/architecture.md walks through adding one.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "models/layer_operators.hpp"
#include "models/model.hpp"

namespace moesim::detail {

// What a request keeps.
struct AttentionCache {
  Bytes per_token;
  int window = 0;  // the most tokens that must be kept; 0 for all of them
  Bytes state;     // whatever its length
  // A prefix can be reused up to a multiple of this many tokens; 0 if it never can.
  int reuse_tokens = 1;
  // The state sums up every earlier token, so a prefix is reused only where a copy was stored.
  bool recurrent = false;
};

// The attention of one layer, on one of `tp` tensor-parallel GPUs.
struct AttentionLayer {
  std::vector<Operator> operators;
  AttentionCache cache;
  double vector_parameters = 0;  // biases, norms and the like, all 16-bit

  // The weights of its op::Gemm operators.
  std::vector<Matrix> projections() const;
};

struct AttentionKind {
  std::string_view name;  // in a model's attention_pattern
  // The key that the model's description lacks for this kind; empty if none.
  std::string_view (*missing_key)(const Model& model);
  AttentionLayer (*build)(const Model& model, int tp);
};

extern const AttentionKind kFullAttention, kSlidingAttention, kChunkedAttention, kLatentAttention,
    kLinearAttention, kKdaAttention, kMamba2Attention, kSparseAttention, kSharedSparseAttention,
    kBlockSparseAttention, kCompressedSparseAttention, kCompressedAttention, kUncompressedAttention,
    kNoAttention;

// Those that a description can name.
std::span<const AttentionKind* const> attention_kinds();

const AttentionKind& attention_kind(const Layer& layer);
void set_attention_kind(Layer& layer, const AttentionKind& kind);
int count_layers(const Model& model, const AttentionKind& kind);

inline AttentionLayer attention_of(const Model& model, const Layer& layer, int tp) {
  return attention_kind(layer).build(model, tp);
}

// The same, where each `cp` of those GPUs divide a request's tokens among them, in place of its
// heads. Windows and recurrent states stay as they are.
AttentionLayer attention_of(const Model& model, const Layer& layer, int tp, int cp);

// Layers that are alike.
struct LayerClass {
  Layer layer;
  int count = 0;
};

std::vector<LayerClass> layer_classes(std::span<const Layer> layers);
// Those whose attention is alike, whatever their FFN.
std::vector<LayerClass> attention_classes(const Model& model);

// Whether some layer's kind cannot do without this key of the description, such as "indexer".
bool needs_shape(const Model& model, std::string_view key);

// Tensor parallelism cuts heads of every kind evenly, so its size must divide this.
int divisible_heads(const Model& model);

// Each mask of the model that hides some earlier tokens, once.
std::vector<AttentionMask> windowed_masks(const Model& model);
std::vector<AttentionMask> windowed_masks(Reach reach, int window);

}  // namespace moesim::detail
