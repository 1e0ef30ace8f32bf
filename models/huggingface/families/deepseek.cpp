// DeepSeek, and the families that took its experts or its attention: GLM, Kimi and Mistral.
#include <algorithm>

#include "models/huggingface/families/rules.hpp"

namespace moesim::detail::hub {
namespace {

void read_indexer(const HubConfig& config, Model& model) {
  model.indexer = {config.size("index_n_heads"), config.size("index_head_dim"),
                   config.size("index_topk")};
}

// GLM-5.2 has three ways to say which layers reuse the choice of an earlier one.
void mark_sparse(const HubConfig& config, Model& model) {
  std::string_view key = "indexer_types";
  std::vector<std::string> types = layer_texts(config, key, model);
  if (types.empty() && config.has("index_topk_pattern")) {
    key = "index_topk_pattern";
    types = config.texts(key);
    if (types.size() == 1) {
      const std::string letters = types[0];
      types.clear();
      for (const char letter : letters) types.emplace_back(1, letter);
    }
    if (types.size() < model.layers.size()) config.fail(key, "must list every layer once");
  }
  const int every = interval(config, "index_topk_freq", 1);
  const int offset = config.size("index_skip_topk_offset", 2);
  for (int i = 0; i < std::ssize(model.layers); ++i) {
    const bool own = types.empty() ? std::max(i - offset + 1, 0) % every == 0
                                   : types[i] == "full" || types[i] == "F";
    if (!own && !types.empty() && types[i] != "shared" && types[i] != "S") {
      config.refuse(key, types[i]);
    }
    set_attention_kind(model.layers[i], own ? kSparseAttention : kSharedSparseAttention);
  }
}

void deepseek(const HubConfig& config, Model& model, bool sigmoid) {
  llama(config, model);
  deepseek_experts(config, model, sigmoid);
  latent_heads(config, model);
  if (!config.has("index_topk")) return read_layer_types(config, model);
  read_indexer(config, model);
  mark_sparse(config, model);
}

// The reference code gives an indexer to the layers that pool 4 tokens.
void read_compression(const HubConfig& config, Model& model) {
  CompressedAttention& compressed = model.compressed;
  compressed = {4, 128, config.size("o_groups"), config.size("o_lora_rank")};
  if (config.has("layer_types")) {
    if (config.has("compress_rates")) {
      compressed.sparse_ratio = config.child("compress_rates").size("compressed_sparse_attention");
      compressed.ratio = config.child("compress_rates").size("heavily_compressed_attention");
    }
    return read_layer_types(config, model,
                            {{"sliding_attention", &kUncompressedAttention},
                             {"compressed_sparse_attention", &kCompressedSparseAttention},
                             {"heavily_compressed_attention", &kCompressedAttention}});
  }
  const std::vector<int> ratios = layer_sizes(config, "compress_ratios", model);
  if (ratios.empty())
    config.fail("compress_ratios", "is missing; use the model's whole config.json");
  for (std::size_t i = 0; i < ratios.size(); ++i) {
    const AttentionKind* kind = &kUncompressedAttention;
    if (ratios[i] == compressed.sparse_ratio) {
      kind = &kCompressedSparseAttention;
    } else if (ratios[i] == compressed.ratio) {
      kind = &kCompressedAttention;
    } else if (ratios[i] != 0) {
      config.refuse("compress_ratios", "a ratio other than 0, 4 and 128");
    }
    set_attention_kind(model.layers[i], *kind);
  }
}

// Moonshot's lists of layers count from 1. vLLM keeps the state in FP32.
void read_kda(const HubConfig& config, Model& model) {
  const auto set_shape = [&](int heads, int size, int kernel) {
    model.linear = {heads, heads, size, size, kernel, true};
  };
  if (!config.has("linear_attn_config") &&
      config.has("layer_types")) {  // as Transformers writes it
    return set_shape(config.size("linear_num_heads"), config.size("linear_head_dim"),
                     config.size("linear_conv_kernel_dim"));
  }
  const HubConfig kda = config.child("linear_attn_config");
  set_shape(kda.size("num_heads"), kda.size("head_dim"), kda.size("short_conv_kernel_size"));
  model.linear.full_rank_gate = kda.flag("use_full_rank_gate");
  const std::vector<int> listed = kda.sizes("kda_layers");
  if (listed.empty()) kda.fail("kda_layers", "is missing; use the model's whole config.json");
  mark_attention(model, kKdaAttention,
                 [&](int i) { return std::ranges::count(listed, i + 1) > 0; });
}

}  // namespace

void deepseek_experts(const HubConfig& config, Model& model, bool sigmoid) {
  read_experts(config, model, "moe_intermediate_size");
  Experts& experts = model.experts;
  experts.shared_width = product(
      config.size(config.spelling({"n_shared_experts", "num_shared_experts"}), 0), experts.width);
  if (config.text("topk_method") != "greedy") {
    experts.groups = interval(config, config.spelling({"n_group", "num_expert_group"}), 1);
    experts.groups_per_token = interval(config, "topk_group", experts.groups);
  }
  experts.scoring = sigmoid ? Scoring::kSigmoid : Scoring::kSoftmax;
  experts.selection_bias = sigmoid;
  mark_deepseek_moe(config, model);
  model.mtp_layers = config.size("num_nextn_predict_layers", 0);
}

// moe_layer_freq is an interval, or a flag for each layer.
void mark_deepseek_moe(const HubConfig& config, Model& model) {
  const int first = config.size("first_k_dense_replace", 0);
  if (config.sizes("moe_layer_freq").size() > 1) {
    const std::vector<int> listed = layer_sizes(config, "moe_layer_freq", model);
    mark_moe(model, [&](int i) { return i >= first && listed[i] != 0; });
  } else {
    const int every = interval(config, "moe_layer_freq", 1);
    mark_moe(model, [=](int i) { return i >= first && i % every == 0; });
  }
}

void latent_heads(const HubConfig& config, Model& model) {
  Attention& attention = model.attention;
  attention.kv_heads = attention.heads;
  attention.head_dim = config.size("qk_nope_head_dim");
  attention.rope_dim = config.size("qk_rope_head_dim");
  attention.value_dim = config.size("v_head_dim");
  attention.kv_rank = config.size("kv_lora_rank");
  attention.q_rank = config.size("q_lora_rank", 0);
}

void deepseek_v2(const HubConfig& config, Model& model) { deepseek(config, model, false); }

void deepseek_v3(const HubConfig& config, Model& model) { deepseek(config, model, true); }

void deepseek_v32(const HubConfig& config, Model& model) {
  read_indexer(config, model);  // which this family cannot do without
  deepseek(config, model, true);
}

// Its scores, the square root of a softplus, are each expert's own, as a sigmoid's are.
void deepseek_v4(const HubConfig& config, Model& model) {
  llama(config, model);
  deepseek_experts(config, model, true);
  const std::vector<std::string> ffns = config.texts("mlp_layer_types");
  model.experts.hash_layers = ffns.empty() ? config.size("num_hash_layers", 3)
                                           : static_cast<int>(std::ranges::count(ffns, "hash_moe"));
  const int rotary = config.size("qk_rope_head_dim", 64);
  const int rest = config.size("head_dim") - rotary;
  if (rest < 1) config.fail("head_dim", "must be more than qk_rope_head_dim");
  model.attention = {.heads = model.attention.heads,
                     .kv_heads = 1,
                     .head_dim = rest,
                     .window = config.size("sliding_window"),
                     .kv_rank = rest,
                     .q_rank = config.size("q_lora_rank"),
                     .rope_dim = rotary,
                     .value_dim = rest + rotary,
                     .sinks = true};
  read_indexer(config, model);
  read_compression(config, model);
  model.residual_streams = config.size("hc_mult", 4);
}

void glm4_moe(const HubConfig& config, Model& model) {
  llama(config, model);
  deepseek_experts(config, model, true);
  model.attention.output_bias = false;
  if (config.flag("use_qk_norm")) model.attention.qk_norm = QkNorm::kPerHead;
}

void kimi_linear(const HubConfig& config, Model& model) {
  llama(config, model);
  deepseek_experts(config, model, true);
  latent_heads(config, model);
  if (config.has("index_topk")) config.refuse("index_topk", "sparse attention in this family");
  model.attention.output_gate = config.flag("mla_use_output_gate");
  model.experts.latent = config.size("routed_expert_hidden_size", 0);
  model.experts.latent_norm = model.experts.latent > 0 && config.flag("latent_moe_use_norm");
  model.residual_block = config.size("attn_res_block_size", 0);
  read_kda(config, model);
  read_layer_types(config, model, {{"linear_attention", &kKdaAttention}});
}

}  // namespace moesim::detail::hub
