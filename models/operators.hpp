// The shapes of a layer's matrices and kernels, as one of `tp` tensor-parallel ranks runs them.
#pragma once

#include <vector>

#include "models/model.hpp"

namespace moesim {

// A weight matrix that maps `inputs` values of each token to `outputs`.
struct Matrix {
  int inputs = 0;
  int outputs = 0;
  WeightFormat format;

  double parameters() const { return static_cast<double>(inputs) * outputs; }
  Bytes bytes() const { return parameters() * bytes_per_weight(format); }
};

// Attention without its projections; heads are this rank's.
struct AttentionShape {
  bool latent = false;
  int heads = 0;
  int kv_heads = 0;
  int qk_dim = 0;
  int value_dim = 0;
  Dtype kv_dtype = Dtype::kBf16;
};

// An FFN, or this rank's slice of one.
struct ExpertShape {
  int hidden = 0;
  int width = 0;
  int experts = 0;  // in the whole layer
  int top_k = 0;
  WeightFormat format;
  bool gated = true;  // gate, up and down; otherwise only up and down

  int matrices() const { return gated ? 3 : 2; }
  double parameters() const { return 1.0 * matrices() * hidden * width; }
  Bytes bytes() const { return parameters() * bytes_per_weight(format); }
};

// Fused as engines fuse them. KV heads, and MLA's down-projections, are replicated, not cut.
std::vector<Matrix> attention_projections(const Model& model, Reach reach, int tp);
// Up, with the gate if there is one, then down. Empty if `width` is 0.
std::vector<Matrix> ffn_matrices(const Model& model, int width, int tp);
Matrix router_matrix(const Model& model);
Matrix output_head(const Model& model, int tp);
ExpertShape expert_shape(const Model& model, int slices);

// MLA decodes in its absorbed form and prefills in its expanded form.
AttentionShape decode_shape(const Model& model, int tp);
AttentionShape prefill_shape(const Model& model, int tp);

// For one layer on one rank.
Bytes kv_bytes_per_token(const Model& model, int tp);
int linear_conv_channels(const Model& model, int tp);
Bytes linear_state_bytes(const Model& model, int tp);
Flops linear_flops_per_token(const Model& model, int tp);

namespace detail {

// The values of a token that go to a routed expert, and come back.
inline int routed_hidden(const Model& model) {
  return model.experts.latent > 0 ? model.experts.latent : model.hidden;
}

// What a layer multiplies by after attention, apart from its router and routed experts: its dense
// FFN, or its shared expert and then latent_projections().
std::vector<Matrix> unrouted_ffn_matrices(const Model& model, const Layer& layer, int tp);
// To the size of latent experts and back; every GPU holds both whole. Empty for other experts.
std::vector<Matrix> latent_projections(const Model& model);

// Attention and the FFN are a block each, with a norm before it and a residual around it.
int blocks_of(const Layer& layer);

}  // namespace detail

}  // namespace moesim
