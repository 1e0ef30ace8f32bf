#include <fmt/core.h>

#include <algorithm>

#include "core/error.hpp"
#include "models/attention/kind.hpp"
#include "models/model.hpp"

namespace moesim {
namespace {

// Far above any real model, and low enough that a parameter count fits 63 bits.
constexpr double kMostLayers = 1024;
constexpr double kMostHidden = 1 << 17;
constexpr double kMostWidth = 1 << 20;
constexpr double kMostExperts = 1 << 14;
constexpr double kMostHeads = 4096;
constexpr double kMostHeadDim = 16384;

constexpr std::array<Choice<QkNorm>, 3> kQkNorms{{
    {"none", "no norm, or one without weights", QkNorm::kNone},
    {"per_head", "one norm that every head shares", QkNorm::kPerHead},
    {"all_heads", "one norm across all heads", QkNorm::kAllHeads},
}};

constexpr std::array<Choice<Scoring>, 2> kScorings{{
    {"softmax", "over all experts", Scoring::kSoftmax},
    {"sigmoid", "each expert on its own", Scoring::kSigmoid},
}};

constexpr std::array<Choice<bool>, 2> kFfnKinds{{
    {"dense", "one FFN", false},
    {"moe", "routed experts", true},
}};

// The layers as a count and repeating patterns.
struct LayerPlan {
  int count = 0;
  int first_dense = 0;
  std::vector<std::string> attention;
  std::vector<std::string> ffn;
};

std::vector<std::string> shortest_cycle(std::vector<std::string> names) {
  std::size_t period = 1;
  while (period < names.size() && !std::equal(names.begin() + period, names.end(), names.begin())) {
    ++period;
  }
  names.resize(std::min(period, names.size()));
  return names;
}

LayerPlan plan_of(const Model& model) {
  LayerPlan plan{static_cast<int>(model.layers.size())};
  for (const Layer& layer : model.layers) {
    plan.attention.emplace_back(detail::attention_kind(layer).name);
    if (layer.moe || !plan.ffn.empty()) plan.ffn.emplace_back(name_of(kFfnKinds, layer.moe));
  }
  if (!plan.ffn.empty()) plan.first_dense = plan.count - static_cast<int>(plan.ffn.size());
  return {plan.count, plan.first_dense, shortest_cycle(plan.attention), shortest_cycle(plan.ffn)};
}

template <class Table>
auto pattern_at(const std::vector<std::string>& pattern, int position, const Table& table,
                const Place& place) {
  const std::string& name = pattern[position % pattern.size()];
  std::vector<std::string_view> known;
  for (const auto& row : table) {
    if (row.name == name) return row.value;
    known.push_back(row.name);
  }
  place.fail(fmt::format("\"{}\" is not a kind of layer; {}", name, suggest(name, known)));
}

std::vector<Choice<const detail::AttentionKind*>> attention_choices() {
  std::vector<Choice<const detail::AttentionKind*>> choices;
  for (const auto* kind : detail::attention_kinds()) choices.push_back({kind->name, {}, kind});
  return choices;
}

std::string_view attention_pattern_help() {
  static const std::string help = [] {
    std::string names;
    for (const auto* kind : detail::attention_kinds()) {
      names += fmt::format("{}\"{}\"", names.empty() ? "" : ", ", kind->name);
    }
    return "Repeats over all layers, each one of " + names;
  }();
  return help;
}

std::vector<Layer> layers_of(LayerPlan plan, bool has_experts, const Place& place) {
  if (plan.attention.empty()) plan.attention = {"full"};
  if (plan.ffn.empty()) plan.ffn = {has_experts ? "moe" : "dense"};
  std::vector<Layer> layers(plan.count);
  const auto kinds = attention_choices();
  for (int i = 0; i < plan.count; ++i) {
    detail::set_attention_kind(
        layers[i], *pattern_at(plan.attention, i, kinds, place.child("attention_pattern")));
    layers[i].moe = i >= plan.first_dense && pattern_at(plan.ffn, i - plan.first_dense, kFfnKinds,
                                                        place.child("ffn_pattern"));
  }
  return layers;
}

void describe_layers(Fields& fields, Model& model) {
  LayerPlan plan = plan_of(model);
  fields.integer(required("layers", "Transformer layers"), plan.count, {1, kMostLayers});
  fields.integer({"first_dense_layers", "Leading layers with a dense FFN in place of experts"},
                 plan.first_dense, {0, kMostLayers});
  fields.texts({"ffn_pattern", "Repeats over the layers after those: \"moe\" or \"dense\""},
               plan.ffn);
  fields.texts({"attention_pattern", attention_pattern_help()}, plan.attention);
  if (fields.reading()) model.layers = layers_of(plan, model.experts.count > 0, fields.place());
}

void complete_model(const Fields& fields, Model& model) {
  if (model.name.empty()) model.name = "custom";
  if (model.max_context == 0) model.max_context = 131072;
  if (model.attention.head_dim == 0) {
    model.attention.head_dim = std::max(1, model.hidden / model.attention.heads);
  }
  if (model.attention.latent() && model.attention.value_dim == 0) {
    model.attention.value_dim = model.attention.head_dim;
  }
  const int moe_layers = model.moe_layers();
  fields.check(moe_layers == 0 || model.experts.count > 0, "experts",
               "is missing; add it, since some layers are \"moe\"");
  fields.check(moe_layers > 0 || model.experts.count == 0, "experts",
               "is used by no layer; remove it, or lower first_dense_layers");
  fields.check(moe_layers == std::ssize(model.layers) || model.dense_width > 0, "dense_width",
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
  fields.integer({"value_dim", "Latent attention: size of a value head; by default head_dim"},
                 attention.value_dim, {0, kMostHeadDim});
  fields.check(
      attention.latent() || attention.q_rank + attention.rope_dim + attention.value_dim == 0,
      "kv_rank", "is missing; q_rank, rope_dim and value_dim belong to latent attention");
  fields.choice({"qk_norm", "The norm on queries and keys"}, attention.qk_norm, kQkNorms);
  fields.flag({"qkv_bias", "The input projections have biases"}, attention.qkv_bias);
  fields.flag({"output_bias", "The output projection has a bias"}, attention.output_bias);
  fields.flag({"output_gate", "A gate doubles the query projection"}, attention.output_gate);
  fields.flag({"sinks", "Each head has a learnt attention sink"}, attention.sinks);
}

void describe(Fields& fields, LinearAttention& linear) {
  fields.integer(required("key_heads", "Query and key heads"), linear.key_heads, {1, kMostHeads});
  fields.integer(required("value_heads", "Value heads"), linear.value_heads, {1, kMostHeads});
  fields.integer(required("key_dim", "Size of a key head"), linear.key_dim, {1, kMostHeadDim});
  fields.integer(required("value_dim", "Size of a value head"), linear.value_dim,
                 {1, kMostHeadDim});
  fields.integer(required("conv_kernel", "Tokens that the short convolution spans"),
                 linear.conv_kernel, {1, 64});
}

void describe(Fields& fields, Experts& experts) {
  fields.integer(required("count", "Routed experts in a layer"), experts.count, {1, kMostExperts});
  fields.integer(required("top_k", "Experts that a token chooses"), experts.top_k,
                 {1, kMostExperts});
  fields.integer(required("width", "Inner size of one gated expert"), experts.width,
                 {1, kMostWidth});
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
}

void describe(Fields& fields, WeightFormat& format) {
  fields.choice({"dtype", "How a weight is stored"}, format.dtype, kDtypes);
  fields.flag({"block_scaled", "FP8 with a scale for each 128 x 128 block"}, format.block_scaled);
  fields.check(!format.block_scaled || format.dtype == Dtype::kFp8, "block_scaled",
               "goes only with fp8; remove it");
  if (fields.present("group_size", format.group_size != 0)) {
    fields.integer_or({"group_size", "Integer weights that share a scale, or \"row\""},
                      format.group_size, {1, kMostWidth}, "row", WeightFormat::kWholeRow);
  }
  if (fields.present("zero_point_bits", format.zero_point_bits != 0)) {
    fields.integer({"zero_point_bits", "Stored beside each group's scale"}, format.zero_point_bits,
                   {0, 32});
  }
  const bool integers = format.dtype == Dtype::kInt4 || format.dtype == Dtype::kInt8;
  fields.check(integers || format.group_size == 0, "group_size",
               "goes only with int4 and int8; remove it");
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
}

void describe(Fields& fields, Model& model) {
  int version = 1;
  fields.integer({"format_version", "Of this format"}, version, {1, 1e9});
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
  fields.integer({"dense_width", "Inner size of a dense layer's gated FFN"}, model.dense_width,
                 {0, kMostWidth});
  fields.object(required("attention", "Attention's shape"), model.attention);
  if (fields.present("linear_attention", model.linear.key_heads > 0)) {
    fields.object({"linear_attention", "The shape of linear layers"}, model.linear);
  }
  if (fields.present("experts", model.experts.count > 0)) {
    fields.object({"experts", "Absent in a dense model"}, model.experts);
  }
  describe_layers(fields, model);
  fields.integer({"mtp_layers", "Multi-token-prediction layers, outside `layers`"},
                 model.mtp_layers, {0, 64});
  fields.number({"vision_tower_parameters", "Of an image encoder that is loaded but not simulated"},
                model.vision_tower_parameters, {0, 1e12});
  fields.flag({"tied_embeddings", "The output head is the embedding"}, model.tied_embeddings);
  fields.flag({"norm_bias", "Norms have biases"}, model.norm_bias);
  fields.flag({"head_bias", "The output head has a bias"}, model.head_bias);
  fields.object({"precision", "How the checkpoint stores each part; by default bf16"},
                model.precision);
  if (fields.reading()) complete_model(fields, model);
}

}  // namespace moesim
