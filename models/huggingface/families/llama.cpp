// Llama, and the families that change little in it.
#include <algorithm>

#include "models/huggingface/families/rules.hpp"

namespace moesim::detail::hub {

void llama(const HubConfig& config, Model& model) {
  model.hidden = config.size("hidden_size");
  model.max_context = config.size(config.spelling({"max_position_embeddings", "model_max_length"}));
  model.dense_width = config.size("intermediate_size", 0);
  set_layer_count(config, "num_hidden_layers", model);
  Attention& attention = model.attention;
  attention.heads = config.size("num_attention_heads");
  attention.kv_heads = config.size("num_key_value_heads", attention.heads);
  attention.head_dim = config.size("head_dim", model.hidden / std::max(1, attention.heads));
  attention.qkv_bias = attention.output_bias = config.flag("attention_bias");
}

void mistral(const HubConfig& config, Model& model) {
  llama(config, model);
  slide(config, model, [](int) { return true; });
}

void mixtral(const HubConfig& config, Model& model) {
  mistral(config, model);
  read_experts(config, model, "intermediate_size");
}

void phi_moe(const HubConfig& config, Model& model) {
  mixtral(config, model);
  model.norm_bias = true;
  model.head_bias = config.flag("lm_head_bias");
}

void olmoe(const HubConfig& config, Model& model) {
  mixtral(config, model);
  model.attention.qk_norm = QkNorm::kAllHeads;
}

void gpt_oss(const HubConfig& config, Model& model) {
  llama(config, model);
  slide(config, model, [](int layer) { return layer % 2 == 0; });
  read_experts(config, model, "intermediate_size");
  model.attention.sinks = model.experts.biases = true;
}

// Layers without rotary embedding see everything, and the others their own chunk.
void llama4(const HubConfig& config, Model& model) {
  llama(config, model);
  read_experts(config, model, "intermediate_size");
  model.experts.shared_width = model.experts.width;
  model.experts.scoring = Scoring::kSigmoid;
  model.dense_width = config.size("intermediate_size_mlp");
  const int step = interval(config, "interleave_moe_layer_step", 1);
  const std::vector<int> listed = config.sizes("moe_layers");
  mark_moe(model, [&](int i) {
    return listed.empty() ? (i + 1) % step == 0 : std::ranges::count(listed, i) > 0;
  });
  model.attention.window = config.size("attention_chunk_size", 0);
  const int every =
      interval(config, "no_rope_layer_interval", config.size("nope_layer_interval", 4));
  const std::vector<int> rotary = config.sizes("no_rope_layers");
  mark_attention(model, kChunkedAttention, [&](int i) {
    return model.attention.window > 0 &&
           (i < std::ssize(rotary) ? rotary[i] == 1 : (i + 1) % every != 0);
  });
}

void hunyuan(const HubConfig& config, Model& model) {
  llama(config, model);
  if (config.flag("use_cla")) config.refuse("use_cla", "a KV cache that layers share");
  if (config.flag("use_mla")) config.refuse("use_mla", "latent attention in this family");
  model.attention.head_dim = config.size("attention_head_dim", model.attention.head_dim);
  if (config.flag("use_qk_norm")) model.attention.qk_norm = QkNorm::kPerHead;
  route_everywhere(model, config.size("num_experts"), config.size("moe_topk"),
                   config.size("moe_intermediate_size", model.dense_width));
  const int shared = config.flag("use_mixed_mlp_moe") ? config.size("num_shared_expert") : 0;
  model.experts.shared_width = product(shared, model.dense_width);
  const int first = config.size("moe_layer_num_skipped", 0);
  mark_moe(model, [=](int i) { return i >= first; });
}

void dbrx(const HubConfig& config, Model& model) {
  model.hidden = config.size("d_model");
  model.max_context = config.size("max_seq_len");
  set_layer_count(config, "n_layers", model);
  const int heads = config.size("n_heads");
  model.attention = {heads, config.child("attn_config").size("kv_n_heads"),
                     model.hidden / std::max(1, heads)};
  const HubConfig ffn = config.child("ffn_config");
  route_everywhere(model, ffn.size("moe_num_experts"), ffn.size("moe_top_k"),
                   ffn.size("ffn_hidden_size"));
}

void ernie(const HubConfig& config, Model& model) {
  llama(config, model);
  if (config.flag("use_bias")) config.refuse("use_bias", "biases in every matrix");
  model.tied_embeddings = true;
}

void ernie_moe(const HubConfig& config, Model& model) {
  ernie(config, model);
  read_experts(config, model, "moe_intermediate_size");
  model.experts.shared_width =
      product(config.size("moe_num_shared_experts", 0), model.experts.width);
  model.experts.selection_bias = true;
  const int first = config.size("moe_layer_start_index", 1);
  const int layers = static_cast<int>(model.layers.size());
  const int last = config.is_number("moe_layer_end_index", -1)
                       ? layers
                       : config.size("moe_layer_end_index", layers);
  const int every = interval(config, "moe_layer_interval", 1);
  mark_moe(model, [=](int i) { return i >= first && i <= last && (i + 1) % every == 0; });
  model.mtp_layers = config.size("num_nextn_predict_layers", 0);
}

}  // namespace moesim::detail::hub
