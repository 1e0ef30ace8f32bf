// Applies a checkpoint's quantisation settings to each layer of a model.
#include <algorithm>
#include <cmath>

#include "models/attention/kind.hpp"
#include "models/huggingface/module_names.hpp"
#include "models/huggingface/schemes.hpp"
#include "models/sizes.hpp"

namespace moesim {
namespace {

using detail::ModulePart;

class ModuleFormats {
 public:
  ModuleFormats(const HubConfig& settings, const Model& model)
      : scheme_(detail::read_scheme(settings)), model_(&model) {}

  const detail::QuantisationScheme& scheme() const { return scheme_; }
  bool quantised_any() const { return quantised_any_; }

  // `names` are the spellings of one module.
  WeightFormat of(const std::vector<std::string>& names, bool expert = false) {
    std::size_t first = scheme_.formats.size();
    for (const std::string& name : names) {
      first = std::min(first, scheme_.patterns.first_match(name).value_or(first));
    }
    const auto* format = expert && scheme_.experts ? &scheme_.experts : &scheme_.rest;
    if (first < scheme_.formats.size()) format = &scheme_.formats[first];
    const std::optional<WeightFormat> stated = *format ? (*format)() : std::nullopt;
    quantised_any_ = quantised_any_ || stated.has_value();
    return stated.value_or(model_->precision.dense);
  }

  Precision of(int layer) {
    const auto part = [&](ModulePart which) {
      return of(detail::module_names(*model_, layer, which, scheme_.mlx),
                which == ModulePart::kExperts);
    };
    return {part(ModulePart::kAttention), part(ModulePart::kDense), part(ModulePart::kExperts),
            scheme_.kv.value_or(model_->precision.kv), part(ModulePart::kAttentionOutput)};
  }

 private:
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
  if (formats.scheme().mlx) {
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
  for (int i = 0; i < std::ssize(layers); ++i) layers[i] = formats.of(i);
  const detail::QuantisationScheme& scheme = formats.scheme();
  if (!formats.quantised_any() && !scheme.rest && !scheme.targets_key.empty()) {
    settings.refuse(scheme.targets_key, "these modules: none is one that it knows in this family");
  }

  Precision precision = commonest_precision(model, layers);
  Model stored = model;
  Bytes change = embeddings_change(model, formats);
  for (std::size_t i = 0; i < layers.size(); ++i) {
    change += whole_layer_bytes(stored, model.layers[i], layers[i]) -
              whole_layer_bytes(stored, model.layers[i], precision);
  }
  stored.precision = precision;
  precision.size_factor = std::round((1 + change / weight_bytes(stored)) * 1e6) / 1e6;
  return precision;
}

}  // namespace moesim
