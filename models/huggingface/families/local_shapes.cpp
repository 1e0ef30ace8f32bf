// The families whose sliding layers have another shape than their full ones.
#include <string>

#include "models/huggingface/families/rules.hpp"

namespace moesim::detail::hub {

// A dense FFN runs beside the experts, as a shared expert does. Norms also follow attention and the
// FFN. Experts add one before them, one after each branch, and one in the router.
void gemma4(const HubConfig& config, Model& model) {
  llama(config, model);
  if (config.size("num_kv_shared_layers", 0) > 0) {
    config.refuse("num_kv_shared_layers", "a KV cache that layers share");
  }
  if (config.size("hidden_size_per_layer_input", 0) > 0) {
    config.refuse("hidden_size_per_layer_input", "an embedding for each layer");
  }
  model.tied_embeddings = true;
  model.attention.qk_norm = QkNorm::kPerHead;
  model.local_attention = model.attention;
  Attention& full = model.attention;
  full.key_is_value = config.flag("attention_k_eq_v");
  full.head_dim = config.size("global_head_dim", 512);
  if (full.key_is_value) full.kv_heads = config.size("num_global_key_value_heads", full.kv_heads);
  if (config.has("per_layer_config")) {  // as Transformers writes the full layers
    for (const HubConfig& layer : config.child("per_layer_config").children()) {
      full.head_dim = layer.size("head_dim", full.head_dim);
      full.kv_heads = layer.size("num_key_value_heads", full.kv_heads);
    }
  }
  slide(config, model, [](int i) { return (i + 1) % 6 != 0; });
  model.extra_norms = 2;
  if (!config.flag("enable_moe_block")) return;
  read_experts(config, model,
               config.spelling({"moe_intermediate_size", "expert_intermediate_size"}));
  model.experts.shared_width = model.dense_width;
  model.experts.output_scales = true;
  model.extra_norms += 4;
}

void mimo_v2(const HubConfig& config, Model& model) {
  llama(config, model);
  deepseek_experts(config, model, true);
  Attention& full = model.attention;
  full.output_bias = false;
  full.value_dim = config.size("v_head_dim");
  Attention local = full;
  local.heads = config.size("swa_num_attention_heads", full.heads);
  local.kv_heads = config.size("swa_num_key_value_heads", product(2, full.kv_heads));
  local.head_dim = config.size("swa_head_dim", full.head_dim);
  local.value_dim = config.size("swa_v_head_dim", full.value_dim);
  local.sinks = config.flag("add_swa_attention_sink_bias", true);
  full.sinks = config.flag("add_full_attention_sink_bias");
  model.local_attention = local;
  const std::vector<int> slides = layer_sizes(config, "hybrid_layer_pattern", model);
  slide(config, model,
        [&](int i) { return slides.empty() ? i > 0 && (i + 1) % 6 != 0 : slides[i] != 0; });
}

// Step-3.5, and the text model of Step-3.7.
void step3p5(const HubConfig& config, Model& model) {
  llama(config, model);
  Attention& full = model.attention;
  full.kv_heads = config.size("num_attention_groups", full.kv_heads);
  full.qk_norm = QkNorm::kPerHead;
  full.head_gate = config.flag("use_head_wise_attn_gate", true);
  int sliding_heads = config.size("num_sliding_attention_heads", full.heads);
  if (config.has("attention_other_setting")) {
    sliding_heads = config.child("attention_other_setting").size("num_attention_heads", full.heads);
  }
  if (sliding_heads != full.heads) {
    Attention local = full;
    local.heads = sliding_heads;
    model.local_attention = local;
  }
  read_experts(config, model, "moe_intermediate_size");
  model.experts.shared_width =
      config.size(config.spelling({"share_expert_dim", "share_expert_dims"}));
  model.experts.scoring = Scoring::kSigmoid;
  model.experts.selection_bias = config.flag("use_moe_router_bias", true);
  const int first = config.size("first_k_dense_replace", 3);
  std::string listed = config.text("moe_layers_enum");  // such as "3,4,5"
  std::erase(listed, ' ');
  mark_moe(model, [&](int i) {
    if (listed.empty()) return i >= first;
    return ("," + listed + ",").find("," + std::to_string(i) + ",") != std::string::npos;
  });
  model.mtp_layers = config.size("num_nextn_predict_layers", 0);
}

}  // namespace moesim::detail::hub
