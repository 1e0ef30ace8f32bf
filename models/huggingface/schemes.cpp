// One function for each tool that writes quantisation settings, as vLLM's loaders read them.
#include "models/huggingface/schemes.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/lines.hpp"
#include "models/huggingface/stated_format.hpp"

namespace moesim::detail {
namespace {

using Scheme = QuantisationScheme;

Scheme::Format always(std::optional<WeightFormat> format) {
  return [format] { return format; };
}

void add_exclusions(const HubConfig& settings, Scheme& scheme) {
  for (const char* key :
       {"modules_to_not_convert", "ignore", "ignored_layers", "exclude_modules", "exclude"}) {
    for (const std::string& pattern : settings.texts(key)) {
      scheme.add(pattern, always({}), settings, key);
    }
  }
}

// DeepSeek-V4's FP4 experts multiply FP8 activations.
void fp8_scheme(const HubConfig& settings, Scheme& scheme) {
  scheme.rest = always(WeightFormat{Dtype::kFp8, settings.has("weight_block_size")});
  const std::string_view key = settings.spelling({"expert_dtype", "store_dtype"});
  const std::string experts = settings.text(key);
  if (experts == "fp4" || experts == "mxfp4") {
    scheme.experts = always(WeightFormat{.dtype = Dtype::kMxfp4, .activation_bits = 8});
  } else if (!experts.empty() && experts != "fp8") {
    settings.refuse(key, fmt::format("\"{:.80}\"", experts));
  }
}

// INT4 experts among FP8 blocks.
void w4afp8_scheme(const HubConfig& settings, Scheme& scheme) {
  scheme.rest = always(WeightFormat{Dtype::kFp8, true});
  scheme.experts = always(stated_format(
      {.bits = 4, .group = group_of(settings, 128), .activation_bits = 8}, settings, "group_size"));
}

// GPTQ and AWQ. In `dynamic`, "-:" and an expression spares modules, and "+:" or nothing changes
// them.
void gptq_scheme(const HubConfig& settings, Scheme& scheme) {
  const bool awq = settings.has("zero_point") || settings.text("quant_method").starts_with("awq");
  const StatedFormat usual{.bits = settings.size(settings.spelling({"bits", "w_bit"})),
                           .group = group_of(settings, 128),
                           .zero_points = settings.flag("zero_point", !settings.flag("sym", !awq))};
  const Scheme::Format rest = [=] { return stated_format(usual, settings, "bits"); };
  scheme.head = settings.flag("lm_head");
  if (settings.has("dynamic")) {
    const HubConfig dynamic = settings.child("dynamic");
    for (const std::string& key : dynamic.keys()) {
      const auto changed = [=] { return changed_format(usual, dynamic.child(key)); };
      const bool spared = key.starts_with("-:");
      scheme.add("re:" + key.substr(spared || key.starts_with("+:") ? 2 : 0),
                 spared ? always({}) : changed, settings, "dynamic");
    }
  }
  constexpr std::string_view kListed = "modules_in_block_to_quantize";
  const std::vector<std::string> listed = settings.texts(kListed);
  for (const std::string& name : listed) scheme.add(name, rest, settings, kListed);
  if (listed.empty()) {
    scheme.rest = rest;
  } else {
    scheme.targets_key = kListed;
  }
}

// The keys of extra_config are names or regular expressions.
void auto_round_scheme(const HubConfig& settings, Scheme& scheme) {
  const StatedFormat usual = with_changes({.bits = settings.size("bits"), .group = 128}, settings);
  scheme.rest = [=] { return stated_format(usual, settings, "bits"); };
  if (!settings.has("extra_config")) return;
  const HubConfig extra = settings.child("extra_config");
  scheme.head = extra.has("lm_head");
  for (const std::string& key : extra.keys()) {
    const bool expression = key.find_first_of("*\\(") != std::string::npos;
    scheme.add(
        expression ? "re:.*(?:" + key + ")" : key,
        [=] { return changed_format(usual, extra.child(key)); }, settings, "extra_config");
  }
}

// MLX quantises the embeddings too, and keeps a 16-bit offset beside each 16-bit scale. Any other
// key than its three is a module: false, true, or settings of its own.
void mlx_scheme(const HubConfig& settings, Scheme& scheme) {
  const auto format = [](const HubConfig& own) {
    const std::string mode = own.text("mode");
    const bool affine = mode.empty() || mode == "affine";
    if (!affine && mode != "mxfp4" && mode != "nvfp4" && mode != "mxfp8") {
      own.refuse("mode", fmt::format("\"{:.80}\"", mode));
    }
    auto stored = stated_format({own.size("bits"), !affine, group_of(own, 64)}, own, "bits");
    if (stored && affine) stored->zero_point_bits = 16;
    return stored;
  };
  scheme.rest = [=] { return format(settings); };
  scheme.head = scheme.embedding = scheme.mlx = true;
  for (const std::string& key : settings.keys()) {
    if (settings.is_object(key)) {
      scheme.add(
          key, [=] { return format(settings.child(key)); }, settings, key);
    } else if (!settings.says_something(key)) {
      scheme.add(key, always({}), settings, key);
    }
  }
}

// A target is a pattern, or a class of module. False for a class that has no rule.
bool add_target(const std::string& target, const Scheme::Format& format, const HubConfig& group,
                Scheme& scheme) {
  if (target == "Linear") {
    scheme.rest = format;
  } else if (target == "FusedMoE" || target.ends_with("Experts")) {
    scheme.experts = format;
  } else if (target == "Embedding") {
    scheme.add("embed_tokens", format, group, "targets");
    scheme.embedding = true;
  } else if (!target.empty() && target[0] >= 'A' && target[0] <= 'Z') {
    return false;
  } else {
    scheme.add(target, format, group, "targets");
    scheme.head = scheme.head || target.find("lm_head") != std::string::npos;
    scheme.embedding = scheme.embedding || target.find("embed_tokens") != std::string::npos;
  }
  return true;
}

void compressed_tensors_scheme(const HubConfig& settings, Scheme& scheme) {
  if (!settings.says_something("config_groups") && settings.has("kv_cache_scheme")) return;
  scheme.targets_key = "config_groups";
  for (const HubConfig& group : settings.child("config_groups").children()) {
    if (!group.has("weights")) continue;
    const Scheme::Format format = [=] { return compressed_tensors_format(group); };
    std::vector<std::string> targets = group.texts("targets");
    if (targets.empty()) targets = {"Linear"};
    bool known = false;
    for (const std::string& target : targets) known |= add_target(target, format, group, scheme);
    if (!known) group.refuse("targets", fmt::format("the class \"{:.80}\"", targets[0]));
  }
}

void quark_scheme(const HubConfig& settings, Scheme& scheme) {
  if (settings.says_something("layer_type_quant_config")) {
    settings.refuse("layer_type_quant_config", "a format for each class of module");
  }
  if (settings.says_something("kv_cache_quant_config") ||
      (settings.has("export") && settings.child("export").says_something("kv_cache_group"))) {
    scheme.kv = Dtype::kFp8;
  }
  if (settings.has("layer_quant_config")) {
    const HubConfig layers = settings.child("layer_quant_config");
    for (const std::string& key : layers.keys()) {
      scheme.add(
          key, [=] { return quark_format(layers.child(key)); }, layers, key);
    }
  }
  const HubConfig global = settings.child("global_quant_config");
  if (global.has("weight")) {
    scheme.rest = [=] { return quark_format(global); };
  } else if (!scheme.kv && settings.says_something("layer_quant_config")) {
    scheme.targets_key = "layer_quant_config";
  } else if (!scheme.kv) {
    global.fail("weight", "is missing; use the model's whole config.json");
  }
}

// Mistral's params.json.
void mistral_scheme(const HubConfig& settings, Scheme& scheme) {
  if (settings.text("qformat_weight") != "fp8_e4m3")
    settings.refuse("qformat_weight", "this format");
  scheme.rest = always(WeightFormat{Dtype::kFp8, settings.text("qscheme_weight") == "BLOCK"});
}

// With mixed precision, what Model Optimizer leaves alone stays as it came: perhaps in FP8.
void model_optimizer_scheme(const HubConfig& settings, Scheme& scheme) {
  const bool mixed = settings.text("quant_algo") == "MIXED_PRECISION";
  if (mixed && settings.text("quant_method") == "fp8") {
    fp8_scheme(settings, scheme);
  } else {
    add_exclusions(settings, scheme);
  }
  if (!mixed) {
    if (settings.has("quant_algo")) scheme.rest = always(model_optimizer_format(settings));
    return;
  }
  scheme.targets_key = "quantized_layers";
  const HubConfig layers = settings.child("quantized_layers");
  scheme.head = layers.has("lm_head");
  for (const std::string& key : layers.keys()) {
    scheme.add(
        key, [=] { return model_optimizer_format(layers.child(key)); }, layers, key);
  }
}

struct Method {
  std::string_view name;  // quant_method, in lower case and without punctuation
  void (*read)(const HubConfig&, Scheme&) = nullptr;
  WeightFormat format;  // of every module, where there is no more to read
};

constexpr Method kMethods[] = {
    {"autoround", auto_round_scheme},
    {"awq", gptq_scheme},
    {"awqmarlin", gptq_scheme},
    {"blockwiseint8", nullptr, {.dtype = Dtype::kInt8, .activation_bits = 8}},
    {"compressedtensors", compressed_tensors_scheme},
    {"fbgemmfp8", fp8_scheme},
    {"fp8", fp8_scheme},
    {"gptq", gptq_scheme},
    {"gptqmarlin", gptq_scheme},
    {"intelautoround", auto_round_scheme},
    {"mlx", mlx_scheme},
    {"mxfp4", nullptr, {Dtype::kMxfp4}},
    {"mxfp8", nullptr, {.dtype = Dtype::kFp8, .group_size = 32}},
    {"quark", quark_scheme},
    {"w4afp8", w4afp8_scheme},
    {"w8a8fp8", fp8_scheme},
    {"w8a8int8", nullptr, {.dtype = Dtype::kInt8, .activation_bits = 8}},
};

// Some tools do not give their name.
std::string method_of(const HubConfig& settings) {
  if (settings.has("quant_method")) return folded(settings.text("quant_method"));
  if (settings.has("config_groups")) return "compressedtensors";
  if (settings.has("w_bit")) return "awq";
  if (settings.has("desc_act") || settings.has("sym")) return "gptq";
  return settings.has("bits") && settings.has("group_size") ? "mlx" : "";
}

std::optional<Dtype> kv_dtype_of(const HubConfig& settings) {
  const std::string_view key = settings.spelling({"kv_cache_scheme", "kv_cache_quant_algo"});
  if (settings.is_object(key)) {
    return settings.child(key).size("num_bits", 8) == 4 ? Dtype::kNvfp4 : Dtype::kFp8;
  }
  const std::string name = folded(settings.text(key));
  if (name.empty() || name == "none") return {};
  if (name.starts_with("fp8") || name == "int8") return Dtype::kFp8;
  if (name.starts_with("nvfp4")) return Dtype::kNvfp4;
  settings.refuse(key, fmt::format("a KV cache in \"{:.80}\"", name));
}

}  // namespace

QuantisationScheme read_scheme(const HubConfig& settings) {
  Scheme scheme{.kv = kv_dtype_of(settings)};
  const std::string method = method_of(settings);
  if (settings.has("quant_algo") || (method.empty() && settings.has("kv_cache_quant_algo"))) {
    model_optimizer_scheme(settings, scheme);
    return scheme;
  }
  add_exclusions(settings, scheme);
  const Method* row = std::ranges::find(kMethods, method, &Method::name);
  if (settings.has("qformat_weight")) {
    mistral_scheme(settings, scheme);
  } else if (row == std::end(kMethods)) {
    settings.refuse("quant_method", method.empty()
                                        ? "quantisation that does not name its method"
                                        : fmt::format("\"{:.80}\"", settings.text("quant_method")));
  } else if (row->read != nullptr) {
    row->read(settings, scheme);
  } else {
    scheme.rest = always(row->format);
  }
  return scheme;
}

}  // namespace moesim::detail
