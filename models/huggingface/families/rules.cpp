#include "models/huggingface/families/rules.hpp"

#include <algorithm>

namespace moesim::detail::hub {
namespace {

template <class T>
std::vector<T> for_each_layer(std::vector<T> values, const HubConfig& config, std::string_view key,
                              const Model& model) {
  if (values.empty()) return values;
  if (values.size() < model.layers.size()) config.fail(key, "must list every layer once");
  values.resize(model.layers.size());
  return values;
}

}  // namespace

void set_layer_count(const HubConfig& config, std::string_view key, Model& model) {
  const int count = config.size(key);
  if (count < 1 || count > 1024) config.fail(key, "must be from 1 to 1024");
  model.layers.resize(count);
}

void mark_moe(Model& model, const LayerTest& is_moe) {
  for (int i = 0; i < std::ssize(model.layers); ++i) model.layers[i].moe = is_moe(i);
}

void mark_attention(Model& model, const AttentionKind& kind, const LayerTest& applies) {
  for (int i = 0; i < std::ssize(model.layers); ++i) {
    if (applies(i)) set_attention_kind(model.layers[i], kind);
  }
}

int interval(const HubConfig& config, std::string_view key, int fallback) {
  return std::max(1, config.size(key, fallback));
}

int product(int a, int b) { return static_cast<int>(std::min(1.0 * a * b, 1e9)); }

void slide(const HubConfig& config, Model& model, const LayerTest& slides) {
  const int window = config.size("sliding_window", 0);
  if (window == 0 || window >= model.max_context) return;
  model.attention.window = window;
  mark_attention(model, kSlidingAttention, slides);
}

void route_everywhere(Model& model, int count, int top_k, int width) {
  model.experts = {count, top_k, width};
  mark_moe(model, [](int) { return true; });
}

// Newer versions of Transformers write any family's count as num_local_experts.
std::string_view expert_count_key(const HubConfig& config) {
  return config.spelling(
      {"n_routed_experts", "num_experts", "num_local_experts", "moe_num_experts"});
}

void read_experts(const HubConfig& config, Model& model, std::string_view width_key) {
  const std::string_view count = expert_count_key(config);
  const std::string_view top_k = config.spelling(
      {"num_experts_per_tok", "num_experts_per_token", "top_k_experts", "moe_top_k", "moe_k"});
  route_everywhere(model, config.size(count), config.size(top_k), config.size(width_key));
}

std::vector<int> layer_sizes(const HubConfig& config, std::string_view key, const Model& model) {
  return for_each_layer(config.sizes(key), config, key, model);
}

std::vector<std::string> layer_texts(const HubConfig& config, std::string_view key,
                                     const Model& model) {
  return for_each_layer(config.texts(key), config, key, model);
}

void read_layer_types(const HubConfig& config, Model& model, std::vector<LayerType> own) {
  own.insert(own.end(), {{"full_attention", &kFullAttention},
                         {"sliding_attention", &kSlidingAttention},
                         {"chunked_attention", &kChunkedAttention},
                         {"latent_attention", &kLatentAttention},
                         {"linear_attention", &kLinearAttention}});
  const std::vector<std::string> types = layer_texts(config, "layer_types", model);
  for (std::size_t i = 0; i < types.size(); ++i) {
    const auto row = std::ranges::find(own, types[i], &LayerType::name);
    if (row == own.end()) config.refuse("layer_types", types[i]);
    set_attention_kind(model.layers[i], *row->kind);
  }
  if (!types.empty() && count_layers(model, kSlidingAttention) > 0) {
    model.attention.window = config.size("sliding_window");
  }
}

void read_ffn_types(const HubConfig& config, Model& model) {
  const std::vector<std::string> types = layer_texts(config, "mlp_layer_types", model);
  for (std::size_t i = 0; i < types.size(); ++i) {
    model.layers[i].moe = types[i] == "sparse" || types[i] == "moe" || types[i] == "hash_moe";
    if (!model.layers[i].moe && types[i] != "dense") config.refuse("mlp_layer_types", types[i]);
  }
}

}  // namespace moesim::detail::hub
