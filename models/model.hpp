#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/catalog.hpp"
#include "models/dtype.hpp"

namespace moesim {

// How far back a layer's attention looks.
enum class Reach { kFull, kSliding, kChunked, kLinear };

struct Layer {
  Reach reach = Reach::kFull;
  bool moe = false;
};

struct Attention {
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  int window = 0;  // tokens, in sliding and chunked layers

  // Multi-head latent attention, when kv_rank > 0.
  int kv_rank = 0;
  int q_rank = 0;
  int rope_dim = 0;
  int value_dim = 0;

  bool latent() const { return kv_rank > 0; }
};

struct Experts {
  int count = 0;  // 0 in a dense model
  int top_k = 0;
  int width = 0;
  int shared_width = 0;  // of all shared experts together
  int groups = 1;
  int groups_per_token = 1;
};

// How the checkpoint stores each part. Embeddings, norms and routers are always 16-bit.
struct Precision {
  WeightFormat attention;
  WeightFormat dense;  // dense FFNs and shared experts
  WeightFormat experts;
  Dtype kv = Dtype::kBf16;
};

struct Model {
  std::string name;
  int hidden = 0;
  int vocabulary = 0;
  int max_context = 0;
  int dense_width = 0;
  bool tied_embeddings = false;
  Attention attention;
  Experts experts;
  Precision precision;
  std::vector<Layer> layers;

  int moe_layers() const;
};

void describe(Fields& fields, Model& model);

// Takes built-in names, moesim's own format, and Hugging Face configs or their folders.
Catalog model_catalog();

// The model as served with these weights. The checkpoint's own dtype changes nothing; mxfp4 and
// int4 apply to the routed experts only.
Model with_weight_dtype(Model model, Dtype dtype);

// The dtype that names the checkpoint: that of its experts, or of its FFNs if it is dense.
Dtype weight_dtype(const Model& model);

}  // namespace moesim
