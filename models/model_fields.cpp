#include <fmt/core.h>

#include <algorithm>

#include "core/error.hpp"
#include "models/attention/kind.hpp"
#include "models/layer_plan.hpp"
#include "models/model.hpp"

namespace moesim {
namespace {

// Far above any real model, and low enough that a parameter count fits 63 bits.
using detail::kMostLayers;
constexpr double kMostHidden = 1 << 17;
constexpr double kMostWidth = 1 << 20;
constexpr double kMostExperts = 1 << 14;
constexpr double kMostHeads = 4096;
constexpr double kMostHeadDim = 16384;
constexpr double kMostRatio = 1024;

constexpr std::array<Choice<QkNorm>, 3> kQkNorms{{
    {"none", "no norm, or one without weights", QkNorm::kNone},
    {"per_head", "one norm that every head shares", QkNorm::kPerHead},
    {"all_heads", "one norm across all heads", QkNorm::kAllHeads},
}};

constexpr std::array<Choice<Scoring>, 2> kScorings{{
    {"softmax", "over all experts", Scoring::kSoftmax},
    {"sigmoid", "each expert on its own", Scoring::kSigmoid},
}};

constexpr std::array<Choice<bool>, 2> kStateDtypes{{
    {"bf16", "16 bits", false},
    {"fp32", "32 bits", true},
}};

void complete_attention(Attention& attention, int hidden) {
  if (attention.head_dim == 0) attention.head_dim = std::max(1, hidden / attention.heads);
  if (attention.latent() && attention.value_dim == 0) attention.value_dim = attention.head_dim;
}

void complete_model(const Fields& fields, Model& model) {
  if (model.name.empty()) model.name = "custom";
  if (model.max_context == 0) model.max_context = 131072;
  complete_attention(model.attention, model.hidden);
  if (model.local_attention) {
    complete_attention(*model.local_attention, model.hidden);
    fields.check(model.local_attention->window == 0, "local_attention.window",
                 "is the same for all layers; give it as attention.window");
  }
  const int groups = model.compressed.output_groups;
  fields.check(groups == 0 || model.attention.heads % groups == 0,
               "compressed_attention.output_groups", "must divide attention.heads");
  const int moe_layers = model.moe_layers();
  fields.check(moe_layers == 0 || model.experts.count > 0, "experts",
               "is missing; add it, since some layers are \"moe\"");
  fields.check(moe_layers > 0 || model.experts.count == 0, "experts",
               "is used by no layer; remove it, or lower first_dense_layers");
  fields.check(model.dense_layers() == 0 || model.dense_width > 0, "dense_width",
               "is missing; add it, since some layers are dense");
  for (const detail::LayerClass& alike : detail::attention_classes(model)) {
    const detail::AttentionKind& kind = detail::attention_kind(alike.layer);
    const std::string_view missing = kind.missing_key(model);
    fields.check(missing.empty(), missing,
                 fmt::format("is missing; add it, since some layers are {}", kind.name));
  }
}

}  // namespace

void describe(Fields& fields, Attention& attention) {
  fields.integer(required("heads", "Query heads"), attention.heads, {1, kMostHeads});
  if (fields.reading()) attention.kv_heads = attention.heads;
  fields.integer({"kv_heads", "Key and value heads; by default one for each query head"},
                 attention.kv_heads, {1, kMostHeads});
  fields.check(attention.kv_heads > 0 && attention.heads % attention.kv_heads == 0, "kv_heads",
               "must divide heads");
  fields.integer({"head_dim", "Size of a head, less rope_dim; by default hidden / heads"},
                 attention.head_dim, {1, kMostHeadDim});
  fields.integer({"window", "Tokens that a sliding or chunked layer sees"}, attention.window);
  fields.integer({"kv_rank", "Size of the cached latent; over 0 makes attention latent (MLA)"},
                 attention.kv_rank, {0, kMostHeadDim});
  fields.integer({"q_rank", "Latent attention: size of the query latent, or 0 for none"},
                 attention.q_rank, {0, kMostHeadDim});
  fields.integer({"rope_dim", "Latent attention: the rotary part of a head"}, attention.rope_dim,
                 {0, kMostHeadDim});
  fields.integer({"value_dim", "Size of a value head; by default head_dim"}, attention.value_dim,
                 {0, kMostHeadDim});
  fields.check(attention.latent() || attention.q_rank + attention.rope_dim == 0, "kv_rank",
               "is missing; q_rank and rope_dim belong to latent attention");
  fields.choice({"qk_norm", "The norm on queries and keys"}, attention.qk_norm, kQkNorms);
  fields.flag({"qkv_bias", "The input projections have biases"}, attention.qkv_bias);
  fields.flag({"output_bias", "The output projection has a bias"}, attention.output_bias);
  fields.flag({"output_gate", "A gate doubles the query projection"}, attention.output_gate);
  fields.flag({"sinks", "Each head has a learnt attention sink"}, attention.sinks);
  fields.flag({"head_gate", "Each head's output has one gate"}, attention.head_gate);
  fields.flag({"key_is_value", "One projection gives keys and values"}, attention.key_is_value);
  fields.check(!attention.key_is_value || (!attention.latent() && attention.value_dim == 0),
               "key_is_value", "goes with neither kv_rank nor value_dim; remove it");
}

void describe(Fields& fields, LinearAttention& linear) {
  fields.integer(required("key_heads", "Query and key heads; Mamba-2's groups"), linear.key_heads,
                 {1, kMostHeads});
  fields.integer(required("value_heads", "Value heads"), linear.value_heads, {1, kMostHeads});
  fields.integer(required("key_dim", "Size of a key head; Mamba-2's state size"), linear.key_dim,
                 {1, kMostHeadDim});
  fields.integer(required("value_dim", "Size of a value head"), linear.value_dim,
                 {1, kMostHeadDim});
  fields.integer(required("conv_kernel", "Tokens that the short convolution spans"),
                 linear.conv_kernel, {1, 64});
  fields.choice({"state_dtype", "The number format of the recurrent state"}, linear.fp32_state,
                kStateDtypes);
  fields.flag({"full_rank_gate", "KDA's output gate is one matrix, not two thin ones"},
              linear.full_rank_gate);
}

void describe(Fields& fields, SparseIndexer& indexer) {
  fields.integer(required("heads", "Query heads, which share one cached key"), indexer.heads,
                 {1, kMostHeads});
  fields.integer(required("head_dim", "Size of a head"), indexer.head_dim, {1, kMostHeadDim});
  fields.integer(required("top_k", "Tokens, or pooled entries, that a query reads"), indexer.top_k,
                 {1, kMostWidth});
}

void describe(Fields& fields, CompressedAttention& compressed) {
  fields.integer(required("sparse_ratio", "Tokens in an entry of a compressed_sparse layer"),
                 compressed.sparse_ratio, {1, kMostRatio});
  fields.integer(required("ratio", "Tokens in an entry of a compressed layer"), compressed.ratio,
                 {1, kMostRatio});
  fields.integer(required("output_groups", "Groups of heads in the output projection"),
                 compressed.output_groups, {1, kMostHeads});
  fields.integer(required("output_rank", "Values that each group is projected to"),
                 compressed.output_rank, {1, kMostHeadDim});
}

void describe(Fields& fields, Experts& experts) {
  fields.integer(required("count", "Routed experts in a layer"), experts.count, {1, kMostExperts});
  fields.integer(required("top_k", "Experts that a token chooses"), experts.top_k,
                 {1, kMostExperts});
  fields.integer(required("width", "Inner size of one expert"), experts.width, {1, kMostWidth});
  fields.integer({"shared_width", "Inner size of all shared experts together"},
                 experts.shared_width, {0, kMostWidth});
  fields.integer({"groups", "Equal groups of experts"}, experts.groups, {1, kMostExperts});
  if (fields.reading()) experts.groups_per_token = experts.groups;
  fields.integer({"groups_per_token", "Groups that a token may choose from; by default all"},
                 experts.groups_per_token, {1, kMostExperts});
  fields.check(experts.count % experts.groups == 0, "groups", "must divide count");
  fields.check(experts.groups_per_token <= experts.groups, "groups_per_token",
               "must be at most groups");
  fields.check(experts.top_k <= experts.count / experts.groups * experts.groups_per_token, "top_k",
               "must be at most the experts that a token may choose from");
  fields.choice({"scoring", "How logits become scores"}, experts.scoring, kScorings);
  fields.flag({"selection_bias", "A learnt bias steers the choice"}, experts.selection_bias);
  fields.flag({"biases", "The router and the experts have biases"}, experts.biases);
  fields.flag({"shared_gate", "A scalar gate weighs the shared expert"}, experts.shared_gate);
  fields.integer({"latent", "Size that tokens are projected to for routed experts; 0 for hidden"},
                 experts.latent, {0, kMostHidden});
  fields.flag({"latent_norm", "A norm follows the sum of latent experts"}, experts.latent_norm);
  fields.check(!experts.latent_norm || experts.latent > 0, "latent_norm",
               "goes only with latent; remove it");
  fields.flag({"output_scales", "Each expert's output has a learnt factor"}, experts.output_scales);
  fields.integer({"hash_layers", "Leading MoE layers that route by token id, so have no bias"},
                 experts.hash_layers, {0, kMostLayers});
}

void describe(Fields& fields, WeightFormat& format) {
  fields.choice({"dtype", "How a weight is stored"}, format.dtype, kDtypes);
  fields.flag({"block_scaled", "FP8 with a scale for each 128 x 128 block"}, format.block_scaled);
  fields.check(!format.block_scaled || format.dtype == Dtype::kFp8, "block_scaled",
               "goes only with fp8; remove it");
  if (fields.present("group_size", format.group_size != 0)) {
    fields.integer_or({"group_size", "Weights that share a scale, or \"row\""}, format.group_size,
                      {1, kMostWidth}, "row", WeightFormat::kWholeRow);
  }
  if (fields.present("zero_point_bits", format.zero_point_bits != 0)) {
    fields.integer({"zero_point_bits", "Stored beside each group's scale"}, format.zero_point_bits,
                   {0, 32});
  }
  const bool integers = format.dtype == Dtype::kInt4 || format.dtype == Dtype::kInt8;
  const bool plain_fp8 = format.dtype == Dtype::kFp8 && !format.block_scaled;
  fields.check(integers || plain_fp8 || format.group_size == 0, "group_size",
               "goes only with int4, int8, and fp8 that is not block_scaled; remove it");
  fields.check(integers || format.zero_point_bits == 0, "zero_point_bits",
               "goes only with int4 and int8; remove it");
  if (fields.present("activation_bits", format.activation_bits != 0)) {
    fields.integer({"activation_bits",
                    "Of the inputs: 4, 8 or 16. By default 8 for fp8, 4 for nvfp4, otherwise 16"},
                   format.activation_bits, {4, 16});
  }
  const int bits = activation_bits(format);
  fields.check((bits == 4 || bits == 8 || bits == 16) && bits >= weight_bits(format.dtype),
               "activation_bits", "must be 4, 8 or 16, and at least the bits of a weight");
  if (bits == usual_activation_bits(format.dtype)) format.activation_bits = 0;
}

void describe(Fields& fields, Precision& precision) {
  const Expand dtype = short_for("dtype");
  fields.object({"attention", "Attention's projections"}, precision.attention, dtype);
  fields.object({"attention_output", "Its output projection, if that differs"},
                precision.attention_output, dtype);
  fields.object({"dense", "Dense FFNs and shared experts"}, precision.dense, dtype);
  fields.object({"experts", "Routed experts"}, precision.experts, dtype);
  fields.choice({"kv", "The KV cache that the checkpoint asks for"}, precision.kv, kDtypes);
  fields.number({"size_factor", "Multiplies the weights' bytes, for layers stored in another way"},
                precision.size_factor, {0.05, 20});
}

void describe(Fields& fields, Model& model) {
  int version = 1;
  fields.integer({"format_version", "The version of this format"}, version, {1, 1e9});
  fields.check(version == 1, "format_version", "is newer than this moesim reads; upgrade moesim");
  fields.text({"name", "Shown in reports"}, model.name);
  fields.object({"vision", "Describes a vision model, in place of all the keys below"},
                model.vision);
  if (model.vision && fields.reading()) {
    model = vision_model(model.name.empty() ? "custom" : model.name, *model.vision);
  }
  if (model.vision && !fields.listing()) return;
  fields.text({"family", "Hugging Face's model_type of the text model"}, model.family);
  fields.text({"checkpoint", "Its Hugging Face id, for launch commands"}, model.checkpoint);
  fields.integer(required("hidden", "Size of the residual stream"), model.hidden, {1, kMostHidden});
  fields.integer(required("vocabulary", "Tokens in the vocabulary"), model.vocabulary, {1, 1e8});
  fields.integer({"max_context", "Longest sequence, in tokens; by default 131072"},
                 model.max_context, {1, 1e9});
  fields.integer({"dense_width", "Inner size of a dense layer's FFN"}, model.dense_width,
                 {0, kMostWidth});
  fields.object(required("attention", "Attention's shape"), model.attention);
  fields.object({"local_attention", "Its shape in sliding and chunked layers, if that differs"},
                model.local_attention);
  if (fields.present("indexer", model.indexer.heads > 0)) {
    fields.object({"indexer", "What chooses the keys that sparse layers read"}, model.indexer);
  }
  if (fields.present("compressed_attention", model.compressed.ratio > 0)) {
    fields.object({"compressed_attention", "The shape of compressed layers"}, model.compressed);
  }
  if (fields.present("linear_attention", model.linear.key_heads > 0)) {
    fields.object({"linear_attention", "The shape of linear, kda and mamba2 layers"}, model.linear);
  }
  if (fields.present("experts", model.experts.count > 0)) {
    fields.object({"experts", "Absent in a dense model"}, model.experts);
  }
  detail::describe_layers(fields, model);
  fields.integer({"mtp_layers", "Multi-token-prediction layers, outside `layers`"},
                 model.mtp_layers, {0, 64});
  fields.number({"vision_tower_parameters", "Of an image encoder that is loaded but not simulated"},
                model.vision_tower_parameters, {0, 1e12});
  fields.flag({"tied_embeddings", "The output head is the embedding"}, model.tied_embeddings);
  fields.flag({"norm_bias", "Norms have biases"}, model.norm_bias);
  fields.flag({"gated_ffns", "FFNs and experts have three matrices, not two"}, model.gated_ffns);
  fields.integer({"extra_norms", "Norms in a layer besides the usual two"}, model.extra_norms,
                 {0, 16});
  fields.integer({"residual_streams", "Copies of the residual that hyper-connections mix"},
                 model.residual_streams, {1, 16});
  fields.integer({"residual_block", "Layers in a block of attention residuals; 0 for none"},
                 model.residual_block, {0, kMostLayers});
  fields.flag({"head_bias", "The output head has a bias"}, model.head_bias);
  fields.object({"precision", "How the checkpoint stores each part; by default bf16"},
                model.precision);
  if (fields.reading()) complete_model(fields, model);
}

}  // namespace moesim
