// The shape of a model: its layers, attention, experts and precision.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/catalog.hpp"
#include "models/dtype.hpp"
#include "models/vision.hpp"

namespace moesim {

namespace detail {
struct AttentionKind;
}

// Names for four of the kinds of attention. models/attention/ has them all, and what each means.
enum class Reach { kFull, kSliding, kChunked, kLinear };

inline constexpr std::array<Choice<Reach>, 4> kReaches{{
    {"full", "every earlier token", Reach::kFull},
    {"sliding", "the last `window` tokens", Reach::kSliding},
    {"chunked", "the tokens of its own chunk of `window`", Reach::kChunked},
    {"linear", "a state of fixed size", Reach::kLinear},
}};

struct Layer {
  Reach reach = Reach::kFull;
  bool moe = false;
  // A kind that `reach` has no name for. Read the layer's kind with detail::attention_kind().
  const detail::AttentionKind* attention = nullptr;
  bool ffn = true;  // false where attention is followed by neither experts nor a dense FFN

  bool dense() const { return ffn && !moe; }

  friend bool operator==(const Layer&, const Layer&) = default;
};

// What the norm on queries and keys spans, where it has weights.
enum class QkNorm { kNone, kPerHead, kAllHeads };

enum class Scoring { kSoftmax, kSigmoid };

struct Attention {
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;  // in latent attention, without rope_dim
  int window = 0;    // tokens, in sliding and chunked layers

  // Multi-head latent attention, when kv_rank > 0.
  int kv_rank = 0;
  int q_rank = 0;
  int rope_dim = 0;
  int value_dim = 0;  // in other attention, 0 means head_dim

  QkNorm qk_norm = QkNorm::kNone;
  bool qkv_bias = false;
  bool output_bias = false;
  bool output_gate = false;
  bool sinks = false;
  bool head_gate = false;     // one gate for each head, where output_gate has one for each value
  bool key_is_value = false;  // one projection gives both, though both are cached

  bool latent() const { return kv_rank > 0; }
};

// A recurrent layer (Gated DeltaNet, KDA or Mamba-2): a fixed state for each request, and no KV
// cache. Mamba-2's groups are the key heads, and its state size is key_dim.
struct LinearAttention {
  int key_heads = 0;
  int value_heads = 0;
  int key_dim = 0;
  int value_dim = 0;
  int conv_kernel = 0;
  bool fp32_state = false;
  bool full_rank_gate = false;  // KDA: the output gate is one matrix, not two thin ones
};

// What chooses the cached entries that sparse attention reads.
struct SparseIndexer {
  int heads = 0;
  int head_dim = 0;
  int top_k = 0;  // tokens; in a compressed layer, pooled entries
};

// DeepSeek-V4's attention. The heads read the latent itself, of kv_rank + rope_dim values.
struct CompressedAttention {
  int sparse_ratio = 0;   // tokens pooled into an entry, where an indexer chooses among entries
  int ratio = 0;          // and where all entries are read
  int output_groups = 0;  // of heads, each projected to output_rank values before the output
  int output_rank = 0;
};

struct Experts {
  int count = 0;  // 0 in a dense model
  int top_k = 0;
  int width = 0;
  int shared_width = 0;  // of all shared experts together
  int groups = 1;
  int groups_per_token = 1;

  Scoring scoring = Scoring::kSoftmax;
  bool selection_bias = false;
  bool biases = false;
  bool shared_gate = false;

  int latent = 0;  // the size that tokens are projected to for the routed experts; 0: hidden
  bool latent_norm = false;
  bool output_scales = false;  // one learnt factor for each expert
  int hash_layers = 0;         // the first MoE layers, which have no selection bias
};

// How the checkpoint stores each part of most layers. Embeddings, norms and routers are 16-bit.
struct Precision {
  WeightFormat attention;
  WeightFormat dense;  // dense FFNs and shared experts
  WeightFormat experts;
  Dtype kv = Dtype::kBf16;
  std::optional<WeightFormat> attention_output;  // where it differs from the rest of attention
  // The checkpoint's bytes / the bytes by the formats above: not 1 where it stores some layers, or
  // its embeddings, in another way.
  double size_factor = 1;

  WeightFormat attention_output_format() const { return attention_output.value_or(attention); }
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

  LinearAttention linear;
  int mtp_layers = 0;  // multi-token prediction; not among `layers`
  bool norm_bias = false;
  bool head_bias = false;
  // If present, this describes the model, and the members above follow from it: see vision_model().
  std::optional<VisionModel> vision;

  std::string family;      // Hugging Face's model_type of the text model; empty if unknown
  std::string checkpoint;  // its public Hugging Face id; empty if unknown
  // Of a multimodal checkpoint's image encoder and projector, which engines load in 16 bits.
  double vision_tower_parameters = 0;

  // The shape in sliding and chunked layers, where it differs. The window is always `attention`'s.
  std::optional<Attention> local_attention;
  SparseIndexer indexer;
  CompressedAttention compressed;
  bool gated_ffns = true;    // otherwise every FFN and expert has two matrices, not three
  int extra_norms = 0;       // in a layer, besides those before attention and the FFN
  int residual_streams = 1;  // over 1: hyper-connections
  int residual_block = 0;    // attention residuals: layers whose outputs are summed to one source

  int moe_layers() const;
  int dense_layers() const;
  int layers_with(Reach reach) const;
};

// An image is one token, its feature map the hidden state, and each block an MoE layer. Where the
// blocks differ, `hidden` and `experts` are the greatest.
Model vision_model(std::string name, VisionModel vision);

void describe(Fields& fields, Model& model);

// Takes built-in names, moesim's own format, and Hugging Face configs or their folders.
Catalog model_catalog();

// The model as served with these weights. The checkpoint's own dtype changes nothing; mxfp4 and
// int4 apply to the routed experts only, if there are any.
Model with_weight_dtype(Model model, Dtype dtype);

// The dtype that names the checkpoint: that of its experts, or of its FFNs if it is dense.
Dtype weight_dtype(const Model& model);

}  // namespace moesim
