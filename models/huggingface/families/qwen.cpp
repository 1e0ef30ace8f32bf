// Qwen, from 1.5 to 3.5.
#include <algorithm>

#include "models/huggingface/families/rules.hpp"

namespace moesim::detail::hub {
namespace {

void qwen(const HubConfig& config, Model& model) {
  llama(config, model);
  const int first = config.size("max_window_layers", 0);
  if (config.flag("use_sliding_window")) slide(config, model, [=](int i) { return i >= first; });
}

void qwen_experts(const HubConfig& config, Model& model) {
  read_experts(config, model, "moe_intermediate_size");
  model.experts.shared_width = config.size("shared_expert_intermediate_size", 0);
  model.experts.shared_gate = model.experts.shared_width > 0;
  const int step = interval(config, "decoder_sparse_step", 1);
  const std::vector<int> dense = config.sizes("mlp_only_layers");
  mark_moe(model, [&](int i) { return (i + 1) % step == 0 && std::ranges::count(dense, i) == 0; });
}

}  // namespace

void qwen2(const HubConfig& config, Model& model) {
  qwen(config, model);
  model.attention.qkv_bias = config.flag("qkv_bias", true);
}

void qwen3(const HubConfig& config, Model& model) {
  qwen(config, model);
  model.attention.qk_norm = QkNorm::kPerHead;
}

void qwen2_moe(const HubConfig& config, Model& model) {
  qwen2(config, model);
  qwen_experts(config, model);
}

void qwen3_moe(const HubConfig& config, Model& model) {
  qwen3(config, model);
  qwen_experts(config, model);
}

void qwen3_5(const HubConfig& config, Model& model) {
  qwen3(config, model);
  model.attention.output_gate = config.flag("attn_output_gate", true);
  model.linear = {
      config.size("linear_num_key_heads"),   config.size("linear_num_value_heads"),
      config.size("linear_key_head_dim"),    config.size("linear_value_head_dim"),
      config.size("linear_conv_kernel_dim"), config.text("mamba_ssm_dtype") == "float32"};
  const int every = interval(config, "full_attention_interval", 4);
  mark_attention(model, kLinearAttention, [=](int i) { return (i + 1) % every != 0; });
  model.mtp_layers = config.size("mtp_num_hidden_layers", 0);
}

void qwen3_5_moe(const HubConfig& config, Model& model) {
  qwen3_5(config, model);
  qwen_experts(config, model);
}

void qwen3_next(const HubConfig& config, Model& model) {
  qwen3_5_moe(config, model);
  model.mtp_layers = 1;  // the checkpoints have one that no key mentions
}

}  // namespace moesim::detail::hub
