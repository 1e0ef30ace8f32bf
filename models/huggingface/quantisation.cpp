// Applies a checkpoint's quantisation settings to each layer of a model.
#include <algorithm>
#include <cmath>
#include <tuple>

#include "models/attention/kind.hpp"
#include "models/huggingface/module_names.hpp"
#include "models/huggingface/schemes.hpp"
#include "models/sizes.hpp"

namespace moesim {
namespace {

using detail::ModulePart;

// They differ where an FFN's down projection is stored in another way than its other matrices.
struct LayerFormats {
  Precision up;
  Precision down;
};

class ModuleFormats {
 public:
  ModuleFormats(const HubConfig& settings, const Model& model)
      : scheme_(detail::read_scheme(settings)), model_(&model) {}

  const detail::QuantisationScheme& scheme() const { return scheme_; }
  bool quantised_any() const { return quantised_any_; }

  // `names` are the spellings of one module.
  WeightFormat of(const std::vector<std::string>& names, bool expert = false) {
    return format_at(first_pattern(names), expert);
  }

  LayerFormats of(int layer) {
    const auto names = [&](ModulePart part) {
      return detail::module_names(*model_, layer, part, scheme_.mlx);
    };
    Precision up{.attention = of(names(ModulePart::kAttention)),
                 .kv = scheme_.kv.value_or(model_->precision.kv),
                 .attention_output = of(names(ModulePart::kAttentionOutput))};
    Precision down = up;
    std::tie(up.dense, down.dense) = of_ffn(names(ModulePart::kDense), false);
    std::tie(up.experts, down.experts) = of_ffn(names(ModulePart::kExperts), true);
    return {up, down};
  }

 private:
  std::optional<std::size_t> first_pattern(const std::vector<std::string>& names) const {
    std::optional<std::size_t> first;
    for (const std::string& name : names) {
      const std::optional<std::size_t> found = scheme_.patterns.first_match(name);
      if (found && (!first || *found < *first)) first = found;
    }
    return first;
  }

  WeightFormat format_at(std::optional<std::size_t> pattern, bool expert) {
    const auto* format = expert && scheme_.experts ? &scheme_.experts : &scheme_.rest;
    if (pattern) format = &scheme_.formats[*pattern];
    const std::optional<WeightFormat> stated = *format ? (*format)() : std::nullopt;
    quantised_any_ = quantised_any_ || stated.has_value();
    return stated.value_or(model_->precision.dense);
  }

  // Up, and down. The fused name is a last resort, as patterns for a router's "gate" match it too.
  std::pair<WeightFormat, WeightFormat> of_ffn(const std::vector<std::string>& names, bool expert) {
    const std::optional<std::size_t> down = first_pattern(names);
    std::optional<std::size_t> up = first_pattern(detail::up_names(names, false));
    if (down && !up) up = first_pattern(detail::up_names(names, true));
    return {format_at(up, expert), format_at(down, expert)};
  }

  detail::QuantisationScheme scheme_;
  const Model* model_;
  bool quantised_any_ = false;
};

// The format that a part has in most of the layers that `have` it, or in most of all if none does.
template <class Part, class Have>
WeightFormat commonest(const Model& model, const std::vector<Precision>& layers, Part part,
                       Have have) {
  const bool any = std::ranges::any_of(model.layers, have);
  std::vector<WeightFormat> formats;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (!any || have(model.layers[i])) formats.push_back(std::invoke(part, layers[i]));
  }
  return std::ranges::max(formats, {},
                          [&](WeightFormat each) { return std::ranges::count(formats, each); });
}

Precision commonest_precision(const Model& model, const std::vector<Precision>& layers) {
  const auto attends = [](const Layer& layer) {
    return &detail::attention_kind(layer) != &detail::kNoAttention;
  };
  const auto routes = [](const Layer& layer) { return layer.moe; };
  const auto dense = [&](const Layer& layer) {
    return model.experts.shared_width > 0 ? layer.moe : layer.dense();
  };
  Precision precision{commonest(model, layers, &Precision::attention, attends),
                      commonest(model, layers, &Precision::dense, dense),
                      commonest(model, layers, &Precision::experts, routes), layers.front().kv};
  const WeightFormat output =
      commonest(model, layers, &Precision::attention_output_format, attends);
  if (output != precision.attention) precision.attention_output = output;
  return precision;
}

Bytes whole_layer_bytes(Model& model, const Layer& layer, const Precision& precision) {
  model.precision = precision;
  return detail::layer_weight_bytes(model, layer, 1) +
         (layer.moe ? model.experts.count * expert_bytes(model, 1) : Bytes{});
}

// What quantising the embedding and the output head adds: nothing, or less.
Bytes embeddings_change(const Model& model, ModuleFormats& formats) {
  const auto change = [&](const std::vector<std::string>& names) {
    return output_head(model, 1).parameters() *
           (bytes_per_weight(formats.of(names)) - bytes_of(Dtype::kBf16));
  };
  Bytes sum;
  if (formats.scheme().embedding) {
    sum += change({"model.embed_tokens", "language_model.model.embed_tokens"});
  }
  if (formats.scheme().head && !model.tied_embeddings) {
    sum += change({"lm_head", "language_model.lm_head"});
  }
  return sum;
}

}  // namespace

Precision read_quantisation(const HubConfig& settings, const Model& model) {
  ModuleFormats formats(settings, model);
  std::vector<Precision> layers(model.layers.size());
  Model stored = model;
  const double down_share = 1.0 / expert_shape(model, 1).matrices();
  Bytes change = embeddings_change(model, formats);
  for (int i = 0; i < std::ssize(layers); ++i) {
    const auto [up, down] = formats.of(i);
    layers[i] = up;
    change += (1 - down_share) * whole_layer_bytes(stored, model.layers[i], up) +
              down_share * whole_layer_bytes(stored, model.layers[i], down);
  }
  const detail::QuantisationScheme& scheme = formats.scheme();
  if (!formats.quantised_any() && !scheme.rest && !scheme.targets_key.empty()) {
    settings.refuse(scheme.targets_key, "these modules: none is one that it knows in this family");
  }

  Precision precision = commonest_precision(model, layers);
  for (const Layer& layer : model.layers) change -= whole_layer_bytes(stored, layer, precision);
  stored.precision = precision;
  precision.size_factor = std::round((1 + change / weight_bytes(stored)) * 1e6) / 1e6;
  return precision;
}

}  // namespace moesim
