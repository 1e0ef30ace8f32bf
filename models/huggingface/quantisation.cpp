#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <regex>

#include "core/lines.hpp"
#include "models/huggingface/config.hpp"

namespace moesim {
namespace {

WeightFormat compressed_tensors_format(const HubConfig& settings) {
  const std::vector<HubConfig> groups = settings.child("config_groups").children();
  if (groups.size() != 1) settings.refuse("config_groups", "several groups, or none");
  const HubConfig weights = groups[0].child("weights");
  const int bits = weights.size("num_bits");
  const bool floating = weights.text("type") == "float";
  if (bits == 8 && floating) return {Dtype::kFp8, weights.text("strategy") == "block"};
  if (bits != 4) weights.refuse("num_bits", fmt::format("{}-bit weights of this type", bits));
  if (!floating) return {Dtype::kInt4};
  return {weights.size("group_size", 16) == 32 ? Dtype::kMxfp4 : Dtype::kNvfp4};
}

WeightFormat model_optimizer_format(const HubConfig& settings) {
  const std::string algorithm = settings.text("quant_algo");
  if (algorithm.starts_with("FP8")) return {Dtype::kFp8, algorithm == "FP8_PB_WO"};
  if (algorithm.starts_with("NVFP4")) return {Dtype::kNvfp4};
  if (algorithm.ends_with("_AWQ")) return {Dtype::kInt4};
  settings.refuse("quant_algo", fmt::format("\"{}\"", algorithm));
}

WeightFormat quantised_format(const HubConfig& settings) {
  if (settings.has("quant_algo")) return model_optimizer_format(settings);
  const std::string method = settings.text("quant_method");
  if (method == "compressed-tensors") return compressed_tensors_format(settings);
  if (method == "fp8" || method == "fbgemm_fp8") {
    return {Dtype::kFp8, settings.has("weight_block_size")};
  }
  if (method == "mxfp4") return {Dtype::kMxfp4};
  if ((method == "awq" || method == "gptq") && settings.size("bits") == 4) return {Dtype::kInt4};
  settings.refuse("quant_method", fmt::format("\"{}\" with these settings", method));
}

// A backtracking matcher takes years over a pattern such as (.*)*(.*)*x.
#ifdef __GLIBCXX__
constexpr auto kWithoutBacktracking = std::regex::ECMAScript | std::regex_constants::__polynomial;
#else
constexpr auto kWithoutBacktracking = std::regex::ECMAScript;
#endif

// The modules that a checkpoint leaves unquantised: names, globs, or "re:" and an expression.
class Exclusions {
 public:
  explicit Exclusions(const HubConfig& settings) {
    for (const char* key :
         {"modules_to_not_convert", "ignore", "ignored_layers", "exclude_modules"}) {
      for (const std::string& pattern : settings.texts(key)) {
        try {
          add(pattern);
        } catch (const std::regex_error&) {
          settings.refuse(key, fmt::format("the pattern \"{:.80}\"", pattern));
        }
        if (expressions_.size() > kMostExpressions)
          settings.fail(key, "has over 5000 regular expressions; list plain names");
      }
    }
  }

  // `spellings` are the names that different families give to one module of the layer.
  bool covers(std::size_t layer, std::initializer_list<std::string_view> spellings) const {
    return std::ranges::any_of(spellings, [&](std::string_view module) {
      const std::string name = fmt::format("model.layers.{}.{}", layer, module);
      return matches(name) || matches("language_model." + name);
    });
  }

 private:
  static constexpr std::size_t kMostExpressions = 5000;

  void add(const std::string& pattern) {
    constexpr std::size_t kLongestExpression = 1000;
    if (!pattern.starts_with("re:")) return globs_.push_back("*." + pattern + ".*");
    if (pattern.size() > kLongestExpression)
      throw std::regex_error(std::regex_constants::error_space);
    expressions_.emplace_back(pattern.substr(3), kWithoutBacktracking);
  }

  bool matches(const std::string& name) const {
    const std::string dotted = "." + name + ".";
    const auto glob = [&](const std::string& text) {
      return fnmatch(text.c_str(), dotted.c_str(), 0) == 0;
    };
    const auto expression = [&](const std::regex& regex) {
      return std::regex_search(name, regex, std::regex_constants::match_continuous);
    };
    return std::ranges::any_of(globs_, glob) || std::ranges::any_of(expressions_, expression);
  }

  std::vector<std::string> globs_;
  std::vector<std::regex> expressions_;
};

// A middle layer speaks for all: checkpoints often spare the first and the last.
std::size_t typical_layer(const Model& model) {
  std::size_t layer = model.layers.size() / 2;
  while (model.experts.count > 0 && layer + 1 < model.layers.size() && !model.layers[layer].moe) {
    ++layer;
  }
  return layer;
}

}  // namespace

Precision read_quantisation(const HubConfig& settings, const Model& model) {
  const WeightFormat quantised = quantised_format(settings);
  const Exclusions excluded(settings);
  const auto format = [&](std::initializer_list<std::string_view> spellings) {
    return excluded.covers(typical_layer(model), spellings) ? model.precision.dense : quantised;
  };
  Precision precision = model.precision;
  precision.attention = format({"self_attn.q_proj", "self_attn.q_b_proj", "self_attn.qkv_proj"});
  const WeightFormat output = format({"self_attn.o_proj"});
  if (output != precision.attention) precision.attention_output = output;
  precision.dense = model.experts.shared_width > 0
                        ? format({"mlp.shared_experts.down_proj", "mlp.shared_expert.down_proj",
                                  "feed_forward.shared_expert.down_proj"})
                        : format({"mlp.down_proj"});
  precision.experts = format({"mlp.experts.0.down_proj", "block_sparse_moe.experts.0.w2",
                              "feed_forward.experts.0.down_proj"});
  if (settings.has("kv_cache_scheme") || folded(settings.text("kv_cache_quant_algo")) == "fp8") {
    precision.kv = Dtype::kFp8;
  }
  return precision;
}

}  // namespace moesim
