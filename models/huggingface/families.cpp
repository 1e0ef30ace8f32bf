#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "models/attention/kind.hpp"
#include "models/huggingface/config.hpp"

namespace moesim {
namespace {

// Rules that several families share.

void set_layer_count(const HubConfig& config, std::string_view key, Model& model) {
  const int count = config.size(key);
  if (count < 1 || count > 1024) config.fail(key, "must be from 1 to 1024");
  model.layers.resize(count);
}

void mark_moe(Model& model, const std::function<bool(int)>& is_moe) {
  for (int i = 0; i < std::ssize(model.layers); ++i) model.layers[i].moe = is_moe(i);
}

void mark_attention(Model& model, const detail::AttentionKind& kind,
                    const std::function<bool(int)>& applies) {
  for (int i = 0; i < std::ssize(model.layers); ++i) {
    if (applies(i)) detail::set_attention_kind(model.layers[i], kind);
  }
}

int interval(const HubConfig& config, std::string_view key, int fallback) {
  return std::max(1, config.size(key, fallback));
}

void slide(const HubConfig& config, Model& model, const std::function<bool(int)>& slides) {
  const int window = config.size("sliding_window", 0);
  if (window == 0 || window >= model.max_context) return;
  model.attention.window = window;
  mark_attention(model, detail::kSlidingAttention, slides);
}

void route_everywhere(Model& model, int count, int top_k, int width) {
  model.experts = {count, top_k, width};
  mark_moe(model, [](int) { return true; });
}

void read_experts(const HubConfig& config, Model& model, std::string_view width_key) {
  // Newer versions of Transformers write any family's count as num_local_experts.
  std::string_view count_key = "num_local_experts";
  for (const std::string_view key : {"num_experts", "n_routed_experts"}) {
    if (config.has(key)) count_key = key;
  }
  route_everywhere(model, config.size(count_key), config.size("num_experts_per_tok"),
                   config.size(width_key));
}

// Where a config lists each layer's kind, that replaces the family's pattern.
void read_layer_types(const HubConfig& config, Model& model) {
  const std::vector<std::string> types = config.texts("layer_types");
  if (types.empty()) return;
  if (types.size() != model.layers.size()) config.fail("layer_types", "must list every layer once");
  for (std::size_t i = 0; i < types.size(); ++i) {
    const auto kinds = detail::attention_kinds();
    const auto row = std::ranges::find_if(kinds, [&](const auto* kind) {
      return types[i] == std::string(kind->name) + "_attention";
    });
    if (row == kinds.end()) config.refuse("layer_types", types[i]);
    detail::set_attention_kind(model.layers[i], **row);
  }
  if (detail::count_layers(model, detail::kSlidingAttention) > 0)
    model.attention.window = config.size("sliding_window");
}

// The families. Most are Llama with changes.

void llama(const HubConfig& config, Model& model) {
  model.hidden = config.size("hidden_size");
  model.max_context = config.size("max_position_embeddings");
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

void minimax_m2(const HubConfig& config, Model& model) {
  mixtral(config, model);
  if (config.size("attn_type_list", 1) != 1) config.refuse("attn_type_list", "lightning attention");
  if (config.flag("use_qk_norm", true)) model.attention.qk_norm = QkNorm::kAllHeads;
  model.experts.shared_width = config.size("shared_intermediate_size", 0);
  model.experts.scoring = Scoring::kSigmoid;
  model.experts.selection_bias = config.flag("use_routing_bias", true);
}

void gpt_oss(const HubConfig& config, Model& model) {
  llama(config, model);
  slide(config, model, [](int layer) { return layer % 2 == 0; });
  read_experts(config, model, "intermediate_size");
  model.attention.sinks = model.experts.biases = true;
}

void qwen(const HubConfig& config, Model& model) {
  llama(config, model);
  const int first = config.size("max_window_layers", 0);
  if (config.flag("use_sliding_window")) slide(config, model, [=](int i) { return i >= first; });
}

void qwen2(const HubConfig& config, Model& model) {
  qwen(config, model);
  model.attention.qkv_bias = config.flag("qkv_bias", true);
}

void qwen3(const HubConfig& config, Model& model) {
  qwen(config, model);
  model.attention.qk_norm = QkNorm::kPerHead;
}

template <auto kDenseFamily>
void qwen_moe(const HubConfig& config, Model& model) {
  kDenseFamily(config, model);
  read_experts(config, model, "moe_intermediate_size");
  model.experts.shared_width = config.size("shared_expert_intermediate_size", 0);
  model.experts.shared_gate = model.experts.shared_width > 0;
  const int step = interval(config, "decoder_sparse_step", 1);
  const std::vector<int> dense = config.sizes("mlp_only_layers");
  mark_moe(model, [&](int i) { return (i + 1) % step == 0 && std::ranges::count(dense, i) == 0; });
}

void qwen3_next(const HubConfig& config, Model& model) {
  qwen_moe<qwen3>(config, model);
  model.attention.output_gate = true;
  model.linear = {config.size("linear_num_key_heads"), config.size("linear_num_value_heads"),
                  config.size("linear_key_head_dim"), config.size("linear_value_head_dim"),
                  config.size("linear_conv_kernel_dim")};
  const int every = interval(config, "full_attention_interval", 4);
  mark_attention(model, detail::kLinearAttention, [=](int i) { return (i + 1) % every != 0; });
  model.mtp_layers = 1;  // the checkpoints have one that no key mentions
}

void deepseek_experts(const HubConfig& config, Model& model, bool sigmoid) {
  read_experts(config, model, "moe_intermediate_size");
  Experts& experts = model.experts;
  const double shared = static_cast<double>(config.size("n_shared_experts", 0)) * experts.width;
  experts.shared_width = static_cast<int>(std::min(shared, 1e9));
  if (config.text("topk_method") != "greedy") {
    experts.groups = interval(config, "n_group", 1);
    experts.groups_per_token = interval(config, "topk_group", experts.groups);
  }
  experts.scoring = sigmoid ? Scoring::kSigmoid : Scoring::kSoftmax;
  experts.selection_bias = sigmoid;
  const int first = config.size("first_k_dense_replace", 0);
  const int every = interval(config, "moe_layer_freq", 1);
  mark_moe(model, [=](int i) { return i >= first && i % every == 0; });
  model.mtp_layers = config.size("num_nextn_predict_layers", 0);
}

template <bool kSigmoid>
void deepseek(const HubConfig& config, Model& model) {
  llama(config, model);
  if (config.has("index_topk")) config.refuse("index_topk", "sparse attention");
  deepseek_experts(config, model, kSigmoid);
  Attention& attention = model.attention;
  attention.kv_heads = attention.heads;
  attention.head_dim = config.size("qk_nope_head_dim");
  attention.rope_dim = config.size("qk_rope_head_dim");
  attention.value_dim = config.size("v_head_dim");
  attention.kv_rank = config.size("kv_lora_rank");
  attention.q_rank = config.size("q_lora_rank", 0);
}

void glm4_moe(const HubConfig& config, Model& model) {
  llama(config, model);
  deepseek_experts(config, model, true);
  model.attention.output_bias = false;
  if (config.flag("use_qk_norm")) model.attention.qk_norm = QkNorm::kPerHead;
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
  mark_attention(model, detail::kChunkedAttention, [&](int i) {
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
  const double shared = config.flag("use_mixed_mlp_moe") ? config.size("num_shared_expert") : 0;
  model.experts.shared_width = static_cast<int>(std::min(shared * model.dense_width, 1e9));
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

struct Family {
  std::string_view model_type;
  std::string_view architecture;
  void (*read)(const HubConfig&, Model&);
};

constexpr Family kFamilies[] = {
    {"dbrx", "DbrxForCausalLM", dbrx},
    {"deepseek_v2", "DeepseekV2ForCausalLM", deepseek<false>},
    {"deepseek_v3", "DeepseekV3ForCausalLM", deepseek<true>},
    {"glm4_moe", "Glm4MoeForCausalLM", glm4_moe},
    {"gpt_oss", "GptOssForCausalLM", gpt_oss},
    {"granitemoe", "GraniteMoeForCausalLM", mixtral},
    {"hunyuan", "HunYuanMoEV1ForCausalLM", hunyuan},
    {"llama", "LlamaForCausalLM", llama},
    {"llama4_text", "Llama4ForCausalLM", llama4},
    {"minimax_m2", "MiniMaxM2ForCausalLM", minimax_m2},
    {"mistral", "MistralForCausalLM", mistral},
    {"mixtral", "MixtralForCausalLM", mixtral},
    {"olmoe", "OlmoeForCausalLM", olmoe},
    {"phimoe", "PhiMoEForCausalLM", phi_moe},
    {"qwen2", "Qwen2ForCausalLM", qwen2},
    {"qwen2_moe", "Qwen2MoeForCausalLM", qwen_moe<qwen2>},
    {"qwen3", "Qwen3ForCausalLM", qwen3},
    {"qwen3_moe", "Qwen3MoeForCausalLM", qwen_moe<qwen3>},
    {"qwen3_next", "Qwen3NextForCausalLM", qwen3_next},
};

const Family& family_of(const HubConfig& config) {
  const std::string type = config.text("model_type");
  const std::string architecture = config.text("architectures");
  std::string known;
  for (const Family& family : kFamilies) {
    if (family.model_type == type || family.architecture == architecture) return family;
    known += fmt::format(" {}", family.model_type);
  }
  config.refuse("model_type", fmt::format("the architecture \"{}\" (it knows:{})",
                                          type.empty() ? architecture : type, known));
}

}  // namespace

Model read_shape(const HubConfig& config) {
  Model model;
  const Family& family = family_of(config);
  model.family = family.model_type;
  family.read(config, model);
  read_layer_types(config, model);
  model.vocabulary = config.size("vocab_size");
  if (model.moe_layers() == std::ssize(model.layers)) model.dense_width = 0;
  return model;
}

}  // namespace moesim
