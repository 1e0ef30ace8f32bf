// Nemotron-H and Nemotron-3. Each of their blocks is one of Mamba-2, attention, experts and a dense
// FFN. Here a mixer and the FFN that follows it make one layer.
#include <algorithm>

#include "models/huggingface/families/rules.hpp"

namespace moesim::detail::hub {
namespace {

// A letter for each block: M, *, E or -.
std::string nemotron_blocks(const HubConfig& config, std::string_view key) {
  constexpr std::pair<std::string_view, std::string_view> kLetters[] = {
      {"mamba", "M"},     {"linear_attention", "M"},
      {"attention", "*"}, {"full_attention", "*"},
      {"moe", "E"},       {"mlp", "-"}};
  std::string blocks;
  for (const std::string& text : config.texts(key)) {
    const auto* row = std::ranges::find_if(kLetters, [&](auto each) { return each.first == text; });
    if (row == std::end(kLetters) && text.find_first_not_of("M*E-") != std::string::npos) {
      config.refuse(key, "a block other than M (Mamba-2), * (attention), E (experts) and - (FFN)");
    }
    blocks += row == std::end(kLetters) ? text : row->second;
  }
  if (blocks.empty() || blocks.size() > 1024) config.fail(key, "must list from 1 to 1024 blocks");
  return blocks;
}

void add_nemotron_block(std::vector<Layer>& layers, char block) {
  if (block == 'M' || block == '*') {
    set_attention_kind(layers.emplace_back(Layer{.ffn = false}),
                       block == 'M' ? kMamba2Attention : kFullAttention);
    return;
  }
  if (layers.empty() || layers.back().ffn) set_attention_kind(layers.emplace_back(), kNoAttention);
  layers.back().ffn = true;
  layers.back().moe = block == 'E';
}

}  // namespace

void nemotron_h(const HubConfig& config, Model& model) {
  for (const char* key : {"use_bias", "mlp_bias", "mamba_proj_bias"}) {
    if (config.flag(key)) config.refuse(key, "biases in this family");
  }
  if (!config.flag("use_conv_bias", true)) {
    config.refuse("use_conv_bias", "a convolution without biases");
  }
  model.hidden = config.size("hidden_size");
  model.max_context = config.size("max_position_embeddings");
  model.dense_width = config.size("intermediate_size", 0);
  model.gated_ffns = false;
  model.attention = {config.size("num_attention_heads"), config.size("num_key_value_heads"),
                     config.size(config.spelling({"head_dim", "attention_head_dim"}))};
  model.attention.qkv_bias = model.attention.output_bias = config.flag("attention_bias");
  const std::string state = config.text("mamba_ssm_cache_dtype");
  model.linear = {config.size("n_groups"),       config.size("mamba_num_heads"),
                  config.size("ssm_state_size"), config.size("mamba_head_dim"),
                  config.size("conv_kernel"),    state.empty() || state == "float32"};
  const std::string_view key = config.spelling({"hybrid_override_pattern", "layers_block_type"});
  const std::string blocks = nemotron_blocks(config, key);
  if (blocks.find('E') != std::string::npos) {
    deepseek_experts(config, model, true);
    model.experts.shared_width = config.size("moe_shared_expert_intermediate_size", 0);
    model.experts.latent = config.size("moe_latent_size", 0);
  }
  for (const char block : blocks) add_nemotron_block(model.layers, block);
}

}  // namespace moesim::detail::hub
