#include "models/huggingface/import.hpp"

#include <nlohmann/json.hpp>

#include "models/huggingface/config.hpp"
#include "models/huggingface/vision_tower.hpp"

namespace moesim {
namespace {

// Engines serve float32 checkpoints in 16 bits.
Precision unquantised_precision(const HubConfig& config) {
  const bool half = config.text("torch_dtype") == "float16" || config.text("dtype") == "float16";
  const WeightFormat format{half ? Dtype::kFp16 : Dtype::kBf16};
  return {format, format, format, format.dtype};
}

constexpr std::array<std::string_view, 3> kSettingsKeys{"quantization_config", "compression_config",
                                                        "quantization"};

// Model Optimizer, and early GPTQ and AWQ, declare their quantisation in a file beside the config.
std::optional<Precision> side_file_precision(const Path& config_file, const Model& model) {
  if (config_file.filename() != "config.json") return {};
  for (const char* name : {"hf_quant_config.json", "quantize_config.json", "quant_config.json"}) {
    const Path file = config_file.parent_path() / name;
    if (!std::filesystem::exists(file)) continue;
    const Json side = read_python_json(file);
    const HubConfig settings(side, {file});
    return read_quantisation(
        settings.has("quantization") ? settings.child("quantization") : settings, model);
  }
  return {};
}

// Whatever else speaks of quantisation must not pass for 16 bits.
void refuse_unread_quantisation(const HubConfig& config) {
  for (const std::string& key : config.keys()) {
    if (key.starts_with("quant") && config.says_something(key)) {
      config.refuse(key, "this way of stating a quantisation");
    }
  }
  for (const char* key : {"torch_dtype", "dtype"}) {
    if (config.text(key).starts_with("float8") || config.text(key).ends_with("int8")) {
      config.refuse(key, "8-bit weights without a quantization_config");
    }
  }
}

// `text` is the text model's config, which may be the whole. DeepSeek-V4 gives its experts' format
// beside its settings.
Precision stored_precision(const Json& whole, const Json& text, const Path& file,
                           const Model& model) {
  for (const Json* holder : {&text, &whole}) {
    const Place place = holder == &whole ? Place{file} : Place{file, "text_config"};
    const HubConfig config(*holder, place);
    for (const std::string_view key : kSettingsKeys) {
      if (!config.says_something(key)) continue;
      Json settings = holder->at(std::string(key));
      if (settings.is_object() && config.has("expert_dtype")) {
        settings["expert_dtype"] = config.text("expert_dtype");
      }
      return read_quantisation({settings, place.child(key)}, model);
    }
  }
  if (const auto precision = side_file_precision(file, model)) return *precision;
  refuse_unread_quantisation({whole, {file}});
  if (&text != &whole) refuse_unread_quantisation({text, {file, "text_config"}});
  return model.precision;
}

std::string name_from_path(const Path& file) {
  if (file.filename() != "config.json" && file.filename() != "params.json") {
    return file.stem().string();
  }
  return std::filesystem::canonical(file.parent_path()).filename().string();
}

Json description_of(Model& model) {
  return write_fields([&](Fields& fields) { describe(fields, model); });
}

Model read_hub_model(const Json& document, const Path& file) {
  const HubConfig whole(document, {file});
  const bool nested = whole.has("text_config");
  const HubConfig text = nested ? whole.child("text_config") : whole;
  Model model = read_shape(text);
  model.name = name_from_path(file);
  model.tied_embeddings =
      text.flag("tie_word_embeddings", whole.flag("tie_word_embeddings", model.tied_embeddings));
  model.vision_tower_parameters = detail::vision_tower_parameters(whole, model.hidden);
  model.precision = unquantised_precision(text);
  model = from_json<Model>(description_of(model), {file});  // checks the sizes before they are used
  model.precision =
      stored_precision(document, nested ? document.at("text_config") : document, file, model);
  return model;
}

Path config_in(const Path& folder) {
  const bool mistral = !std::filesystem::exists(folder / "config.json") &&
                       std::filesystem::exists(folder / "params.json");
  return folder / (mistral ? "params.json" : "config.json");
}

}  // namespace

Json import_model(const Path& path) {
  const Path file = std::filesystem::is_directory(path) ? config_in(path) : path;
  Json document = read_python_json(file);
  const HubConfig config(document, {file});
  if (!config.has(
          config.spelling({"model_type", "architectures", "text_config", "hidden_size", "dim"}))) {
    return document;
  }
  Model model = read_hub_model(document, file);
  return description_of(model);
}

}  // namespace moesim
