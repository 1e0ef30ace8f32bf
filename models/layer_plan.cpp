#include "models/layer_plan.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.hpp"
#include "models/attention/kind.hpp"

namespace moesim::detail {
namespace {

enum class FfnKind { kDense, kMoe, kNone };

constexpr std::array<Choice<FfnKind>, 3> kFfnKinds{{
    {"dense", "one FFN", FfnKind::kDense},
    {"moe", "routed experts", FfnKind::kMoe},
    {"none", "attention alone", FfnKind::kNone},
}};

FfnKind ffn_kind(const Layer& layer) {
  if (layer.moe) return FfnKind::kMoe;
  return layer.ffn ? FfnKind::kDense : FfnKind::kNone;
}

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
    plan.attention.emplace_back(attention_kind(layer).name);
    if (!layer.dense() || !plan.ffn.empty()) {
      plan.ffn.emplace_back(name_of(kFfnKinds, ffn_kind(layer)));
    }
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

std::vector<Choice<const AttentionKind*>> attention_choices() {
  std::vector<Choice<const AttentionKind*>> choices;
  for (const auto* kind : attention_kinds()) choices.push_back({kind->name, {}, kind});
  return choices;
}

std::string_view attention_pattern_help() {
  static const std::string help = [] {
    std::string names;
    for (const auto* kind : attention_kinds()) {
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
    set_attention_kind(layers[i],
                       *pattern_at(plan.attention, i, kinds, place.child("attention_pattern")));
    if (i < plan.first_dense) continue;
    const FfnKind ffn =
        pattern_at(plan.ffn, i - plan.first_dense, kFfnKinds, place.child("ffn_pattern"));
    layers[i].moe = ffn == FfnKind::kMoe;
    layers[i].ffn = ffn != FfnKind::kNone;
    if (!layers[i].ffn && &attention_kind(layers[i]) == &kNoAttention) {
      place.child("ffn_pattern")
          .fail(fmt::format("leaves layer {} with neither attention nor an FFN; give it one", i));
    }
  }
  return layers;
}

}  // namespace

void describe_layers(Fields& fields, Model& model) {
  LayerPlan plan = plan_of(model);
  fields.integer(required("layers", "Transformer layers"), plan.count, {1, kMostLayers});
  fields.integer({"first_dense_layers", "Leading layers with a dense FFN in place of experts"},
                 plan.first_dense, {0, kMostLayers});
  fields.texts(
      {"ffn_pattern", "Repeats over the layers after those: \"moe\", \"dense\" or \"none\""},
      plan.ffn);
  fields.texts({"attention_pattern", attention_pattern_help()}, plan.attention);
  if (fields.reading()) model.layers = layers_of(plan, model.experts.count > 0, fields.place());
}

}  // namespace moesim::detail
