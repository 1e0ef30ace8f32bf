#include "models/attention/kind.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace moesim::detail {
namespace {

constexpr std::array kAttentionKinds{
    &kFullAttention,
    &kSlidingAttention,
    &kChunkedAttention,
    &kLatentAttention,
    &kLinearAttention,
    &kKdaAttention,
    &kMamba2Attention,
    &kSparseAttention,
    &kSharedSparseAttention,
    &kBlockSparseAttention,
    &kCompressedSparseAttention,
    &kCompressedAttention,
    &kUncompressedAttention,
    &kNoAttention,
};

// The kinds that Layer::reach can name. A new kind needs no row here.
constexpr std::array<std::pair<Reach, const AttentionKind*>, 4> kKindsByReach{{
    {Reach::kFull, &kFullAttention},
    {Reach::kSliding, &kSlidingAttention},
    {Reach::kChunked, &kChunkedAttention},
    {Reach::kLinear, &kLinearAttention},
}};

std::vector<AttentionMask> masks_of(const Operator& each) {
  if (const auto* decode = std::get_if<op::DecodeAttention>(&each.kind)) return {decode->mask};
  std::vector<AttentionMask> masks;
  if (const auto* sparse = std::get_if<op::SparseAttention>(&each.kind)) {
    for (const int tokens : {sparse->top_k * sparse->compression, sparse->window}) {
      if (tokens > 0) masks.push_back(last_tokens(tokens));
    }
  }
  return masks;
}

}  // namespace

std::vector<Matrix> AttentionLayer::projections() const {
  std::vector<Matrix> matrices;
  for (const Operator& each : operators) {
    if (const auto* product = std::get_if<op::Gemm>(&each.kind))
      matrices.push_back(product->matrix);
  }
  return matrices;
}

std::span<const AttentionKind* const> attention_kinds() { return kAttentionKinds; }

const AttentionKind& attention_kind(const Layer& layer) {
  if (layer.attention != nullptr) return *layer.attention;
  return *std::ranges::find_if(kKindsByReach, [&](const auto& row) {
            return row.first == layer.reach;
          })->second;
}

void set_attention_kind(Layer& layer, const AttentionKind& kind) {
  layer.reach = Layer{}.reach;
  layer.attention = &kind;
  for (const auto& [reach, named] : kKindsByReach) {
    if (named != &kind) continue;
    layer.reach = reach;
    layer.attention = nullptr;
  }
}

int count_layers(const Model& model, const AttentionKind& kind) {
  return static_cast<int>(std::ranges::count_if(
      model.layers, [&](const Layer& layer) { return &attention_kind(layer) == &kind; }));
}

std::vector<LayerClass> layer_classes(std::span<const Layer> layers) {
  std::vector<LayerClass> classes;
  for (const Layer& layer : layers) {
    const auto found = std::ranges::find(classes, layer, &LayerClass::layer);
    ++(found == classes.end() ? classes.emplace_back(LayerClass{layer}) : *found).count;
  }
  return classes;
}

std::vector<LayerClass> attention_classes(const Model& model) {
  std::vector<Layer> layers = model.layers;
  for (Layer& layer : layers) layer.moe = false;
  return layer_classes(layers);
}

bool needs_shape(const Model& model, std::string_view key) {
  Model without = model;
  if (key == "attention.window") without.attention.window = 0;
  if (key == "linear_attention") without.linear = {};
  if (key == "indexer") without.indexer = {};
  if (key == "compressed_attention") without.compressed = {};
  return std::ranges::any_of(model.layers, [&](const Layer& layer) {
    return attention_kind(layer).missing_key(without) == key;
  });
}

int divisible_heads(const Model& model) {
  int heads = std::gcd(model.attention.heads, model.compressed.output_groups);
  if (model.local_attention) heads = std::gcd(heads, model.local_attention->heads);
  if (count_layers(model, kKdaAttention) + count_layers(model, kMamba2Attention) > 0) {
    heads = std::gcd(heads, model.linear.value_heads);
  }
  return heads;
}

std::vector<AttentionMask> windowed_masks(const Model& model) {
  std::vector<AttentionMask> masks;
  for (const LayerClass& alike : attention_classes(model)) {
    for (const Operator& each : attention_of(model, alike.layer, 1).operators) {
      for (const AttentionMask& mask : masks_of(each)) {
        if (mask.windowed() && std::ranges::count(masks, mask) == 0) masks.push_back(mask);
      }
    }
  }
  return masks;
}

std::vector<AttentionMask> windowed_masks(Reach reach, int window) {
  return windowed_masks({.attention = {.window = window}, .layers = {{reach}}});
}

}  // namespace moesim::detail
