#include "models/model.hpp"

#include <algorithm>

#include "models/attention/kind.hpp"
#include "models/huggingface/import.hpp"

namespace moesim {

std::span<const EmbeddedFile> builtin_models();

int Model::moe_layers() const {
  return static_cast<int>(std::ranges::count(layers, true, &Layer::moe));
}

int Model::dense_layers() const {
  return static_cast<int>(std::ranges::count_if(layers, &Layer::dense));
}

int Model::layers_with(Reach reach) const {
  return detail::count_layers(*this, detail::attention_kind({reach}));
}

Model vision_model(std::string name, VisionModel vision) {
  Model model{.name = std::move(name), .vocabulary = 1, .attention = {1, 1, 1}};
  for (const VisionBlock& block : vision.blocks) {
    model.hidden = std::max(model.hidden, block.channels * block.height * block.width);
    model.experts.count = std::max(model.experts.count, block.experts);
    model.experts.top_k = std::max(model.experts.top_k, block.top_k);
    model.layers.push_back({.moe = true});
  }
  model.vision = std::move(vision);
  return model;
}

Catalog model_catalog() { return {"model", builtin_models(), import_model}; }

Dtype weight_dtype(const Model& model) {
  return (model.experts.count > 0 ? model.precision.experts : model.precision.dense).dtype;
}

Model with_weight_dtype(Model model, Dtype dtype) {
  if (dtype == weight_dtype(model)) return model;
  const WeightFormat format{dtype};
  if (model.experts.count > 0 && (dtype == Dtype::kMxfp4 || dtype == Dtype::kInt4)) {
    model.precision.experts = format;
    model.precision.size_factor = 1;
  } else {
    model.precision = {format, format, format, model.precision.kv};
  }
  return model;
}

}  // namespace moesim
