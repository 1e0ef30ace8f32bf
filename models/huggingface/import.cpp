#include "models/huggingface/import.hpp"

#include <nlohmann/json.hpp>

#include "models/huggingface/config.hpp"

namespace moesim {
namespace {

// Engines serve float32 checkpoints in 16 bits.
Precision unquantised_precision(const HubConfig& config) {
  const bool half = config.text("torch_dtype") == "float16" || config.text("dtype") == "float16";
  const WeightFormat format{half ? Dtype::kFp16 : Dtype::kBf16};
  return {format, format, format, format.dtype};
}

// NVIDIA's Model Optimizer declares its quantisation in a file beside the config.
Precision with_side_file(const Path& config_file, const Model& model) {
  const Path file = config_file.parent_path() / "hf_quant_config.json";
  if (config_file.filename() != "config.json" || !std::filesystem::exists(file)) {
    return model.precision;
  }
  const Json side = read_json(file);
  return read_quantisation(HubConfig(side, {file}).child("quantization"), model);
}

std::string name_from_path(const Path& file) {
  if (file.filename() != "config.json") return file.stem().string();
  return std::filesystem::canonical(file.parent_path()).filename().string();
}

Model read_hub_model(const HubConfig& whole, const Path& file) {
  const HubConfig text = whole.has("text_config") ? whole.child("text_config") : whole;
  Model model = read_shape(text);
  model.name = name_from_path(file);
  model.tied_embeddings = text.flag("tie_word_embeddings", whole.flag("tie_word_embeddings"));
  model.precision = unquantised_precision(text);
  const HubConfig& holder = text.has("quantization_config") ? text : whole;
  model.precision = holder.has("quantization_config")
                        ? read_quantisation(holder.child("quantization_config"), model)
                        : with_side_file(file, model);
  return model;
}

}  // namespace

Json import_model(const Path& path) {
  const Path file = std::filesystem::is_directory(path) ? path / "config.json" : path;
  Json document = read_json(file);
  const HubConfig config(document, {file});
  if (!config.has("model_type") && !config.has("architectures") && !config.has("hidden_size")) {
    return document;
  }
  Model model = read_hub_model(config, file);
  return write_fields([&](Fields& fields) { describe(fields, model); });
}

}  // namespace moesim
