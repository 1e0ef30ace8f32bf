// Finds the family that a config names, or the nearest one. families/ has their rules.
#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "core/error.hpp"
#include "models/huggingface/families/rules.hpp"

namespace moesim {
namespace {

namespace hub = detail::hub;

struct Family {
  std::string_view model_type;
  std::string_view architecture;
  hub::FamilyRules* read;
  bool reads_layer_types = false;  // in its own way
};

constexpr Family kFamilies[] = {
    {"dbrx", "DbrxForCausalLM", hub::dbrx},
    {"deepseek_v2", "DeepseekV2ForCausalLM", hub::deepseek_v2, true},
    {"deepseek_v3", "DeepseekV3ForCausalLM", hub::deepseek_v3, true},
    {"deepseek_v32", "DeepseekV32ForCausalLM", hub::deepseek_v32, true},
    {"deepseek_v4", "DeepseekV4ForCausalLM", hub::deepseek_v4, true},
    {"ernie4_5", "Ernie4_5ForCausalLM", hub::ernie},
    {"ernie4_5_moe", "Ernie4_5_MoeForCausalLM", hub::ernie_moe},
    {"gemma4_text", "Gemma4ForCausalLM", hub::gemma4},
    {"glm4_moe", "Glm4MoeForCausalLM", hub::glm4_moe},
    {"glm4_moe_lite", "Glm4MoeLiteForCausalLM", hub::deepseek_v3, true},
    {"glm_moe_dsa", "GlmMoeDsaForCausalLM", hub::deepseek_v32, true},
    {"gpt_oss", "GptOssForCausalLM", hub::gpt_oss},
    {"granitemoe", "GraniteMoeForCausalLM", hub::mixtral},
    {"hunyuan", "HunYuanMoEV1ForCausalLM", hub::hunyuan},
    {"kimi_linear", "KimiLinearForCausalLM", hub::kimi_linear, true},
    {"llama", "LlamaForCausalLM", hub::llama},
    {"llama4_text", "Llama4ForCausalLM", hub::llama4},
    {"mimo_v2_flash", "MiMoV2FlashForCausalLM", hub::mimo_v2},
    {"minimax_m2", "MiniMaxM2ForCausalLM", hub::minimax_m2},
    {"minimax_m3", "MiniMaxM3ForCausalLM", hub::minimax_m3, true},
    {"minimax_m3_vl_text", "MiniMaxM3SparseForCausalLM", hub::minimax_m3, true},
    {"mistral", "MistralForCausalLM", hub::mistral},
    {"mistral4", "Mistral4ForCausalLM", hub::deepseek_v2, true},
    {"mistral_large_3", "MistralLarge3ForCausalLM", hub::deepseek_v2, true},
    {"mixtral", "MixtralForCausalLM", hub::mixtral},
    {"nemotron_h", "NemotronHForCausalLM", hub::nemotron_h, true},
    {"olmoe", "OlmoeForCausalLM", hub::olmoe},
    {"phimoe", "PhiMoEForCausalLM", hub::phi_moe},
    {"qwen2", "Qwen2ForCausalLM", hub::qwen2},
    {"qwen2_moe", "Qwen2MoeForCausalLM", hub::qwen2_moe},
    {"qwen3", "Qwen3ForCausalLM", hub::qwen3},
    {"qwen3_5_moe_text", "Qwen3_5MoeForCausalLM", hub::qwen3_5_moe},
    {"qwen3_5_text", "Qwen3_5ForCausalLM", hub::qwen3_5},
    {"qwen3_moe", "Qwen3MoeForCausalLM", hub::qwen3_moe},
    {"qwen3_next", "Qwen3NextForCausalLM", hub::qwen3_next},
    {"qwen3_vl_moe_text", "Qwen3VLMoeForConditionalGeneration", hub::qwen3_moe},
    {"qwen3_vl_text", "Qwen3VLForConditionalGeneration", hub::qwen3},
    {"step3p5", "Step3p5ForCausalLM", hub::step3p5},
    {"step3p7", "Step3p7FlashForCausalLM", hub::step3p5},
};

Model read_as(const Family& family, const HubConfig& config) {
  Model model{.family = std::string(family.model_type)};
  family.read(config, model);
  if (!family.reads_layer_types) hub::read_layer_types(config, model);
  hub::read_ffn_types(config, model);
  model.vocabulary = config.size("vocab_size");
  if (model.dense_layers() == 0) model.dense_width = 0;
  return model;
}

// Whether these rules gave every layer an FFN, and found the experts that the config has.
bool is_whole(const Model& model, const HubConfig& config) {
  const std::vector<int> widths = config.sizes("moe_intermediate_size");
  return (model.dense_layers() == 0 || model.dense_width > 0) &&
         (widths.empty() || std::ranges::count(widths, model.experts.width) > 0) &&
         (model.experts.count > 0 || !config.says_something(hub::expert_count_key(config)));
}

struct Likeness {
  bool readable = false;
  // One for each of the config's values that the rules use, and for each letter of a word that both
  // names start with.
  std::size_t points = 0;
  bool ancestor = false;  // of many other families

  auto rank() const { return std::tuple(readable, points, ancestor); }
};

Likeness likeness(const Family& family, const HubConfig& config, std::string_view name) {
  constexpr std::size_t kShortestWord = 3;
  constexpr std::string_view kAncestors[] = {"deepseek_v3", "deepseek_v32", "llama", "mixtral"};
  const std::size_t letters = std::ranges::mismatch(name, family.model_type).in1 - name.begin();
  Likeness found{.points = letters < kShortestWord ? 0 : letters,
                 .ancestor = std::ranges::count(kAncestors, family.model_type) > 0};
  std::set<const Json*> read;
  try {
    found.readable = is_whole(read_as(family, config.noting(read)), config);
  } catch (const InputError&) {
    return found;
  }
  if (found.readable) found.points += read.size();
  return found;
}

[[noreturn]] void refuse_family(const HubConfig& config, const std::string& name) {
  const Family* nearest = kFamilies;
  Likeness best;
  for (const Family& family : kFamilies) {
    const Likeness score = likeness(family, config, name);
    // Among equals, the last with rules of its own is the newest of its line.
    const bool newer = score.rank() == best.rank() &&
                       std::ranges::find(kFamilies, family.read, &Family::read) == &family;
    if (score.rank() > best.rank() || newer) std::tie(nearest, best) = std::pair(&family, score);
  }
  config.fail(
      "model_type",
      fmt::format("moesim has no rules for the family \"{0:.80}\". The nearest is \"{1}\"{2}. "
                  "To try it under that family's rules, set this key to \"{1}\" in a copy of "
                  "the config, and compare the sizes that `moesim inspect` prints with the "
                  "publisher's. Or describe the model in moesim's own format; "
                  "docs/models.md has that, and every family",
                  name, nearest->model_type,
                  best.readable ? "" : ", though its rules need more than this config has"));
}

const Family& family_of(const HubConfig& config) {
  static constexpr Family kMistralParams{"mistral", "", hub::mistral_params};
  if (config.has("dim") && !config.has("hidden_size")) return kMistralParams;
  const std::string type = config.text("model_type");
  const std::string architecture = config.text("architectures");
  const Family* found = std::ranges::find(kFamilies, type, &Family::model_type);
  if (found == std::end(kFamilies)) {
    found = std::ranges::find(kFamilies, architecture, &Family::architecture);
  }
  if (found == std::end(kFamilies)) refuse_family(config, type.empty() ? architecture : type);
  return *found;
}

}  // namespace

Model read_shape(const HubConfig& config) { return read_as(family_of(config), config); }

}  // namespace moesim
