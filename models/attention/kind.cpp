#include "models/attention/kind.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace moesim::detail {
namespace {

constexpr std::array kAttentionKinds{
    &kFullAttention, &kSlidingAttention, &kChunkedAttention, &kLatentAttention, &kLinearAttention,
};

// The kinds that Layer::reach can name. A new kind needs no row here.
constexpr std::array<std::pair<Reach, const AttentionKind*>, 4> kKindsByReach{{
    {Reach::kFull, &kFullAttention},
    {Reach::kSliding, &kSlidingAttention},
    {Reach::kChunked, &kChunkedAttention},
    {Reach::kLinear, &kLinearAttention},
}};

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

const AttentionKind* find_attention_kind(std::string_view name) {
  const auto* found = std::ranges::find(kAttentionKinds, name, &AttentionKind::name);
  return found == kAttentionKinds.end() ? nullptr : *found;
}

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

std::vector<AttentionMask> windowed_masks(const Model& model) {
  std::vector<AttentionMask> masks;
  for (const LayerClass& alike : attention_classes(model)) {
    for (const Operator& each : attention_of(model, alike.layer, 1).operators) {
      const auto* decode = std::get_if<op::DecodeAttention>(&each.kind);
      if (decode != nullptr && decode->mask.windowed() &&
          std::ranges::count(masks, decode->mask) == 0) {
        masks.push_back(decode->mask);
      }
    }
  }
  return masks;
}

std::vector<AttentionMask> windowed_masks(Reach reach, int window) {
  return windowed_masks({.attention = {.window = window}, .layers = {{reach}}});
}

}  // namespace moesim::detail
