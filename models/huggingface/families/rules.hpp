// The rules by which each family of models reads its Hugging Face config, and those that several
// share. They follow the family's modelling code in Transformers, or in vLLM where that has none.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "models/attention/kind.hpp"
#include "models/huggingface/config.hpp"

namespace moesim::detail::hub {

using LayerTest = std::function<bool(int)>;

void set_layer_count(const HubConfig& config, std::string_view key, Model& model);
void mark_moe(Model& model, const LayerTest& is_moe);
void mark_attention(Model& model, const AttentionKind& kind, const LayerTest& applies);
// At least 1.
int interval(const HubConfig& config, std::string_view key, int fallback);
// Kept within an int; the description's own limits refuse what is too large.
int product(int a, int b);
void slide(const HubConfig& config, Model& model, const LayerTest& slides);
void route_everywhere(Model& model, int count, int top_k, int width);
std::string_view expert_count_key(const HubConfig& config);
void read_experts(const HubConfig& config, Model& model, std::string_view width_key);

// A list with an entry for each layer, and perhaps for draft layers after them. Empty if absent.
std::vector<int> layer_sizes(const HubConfig& config, std::string_view key, const Model& model);
std::vector<std::string> layer_texts(const HubConfig& config, std::string_view key,
                                     const Model& model);

struct LayerType {
  std::string_view name;
  const AttentionKind* kind;
};

// Where a config lists each layer's kind, that replaces the family's pattern. `own` are the names
// that mean something else in this family than in the rest.
void read_layer_types(const HubConfig& config, Model& model, std::vector<LayerType> own = {});
void read_ffn_types(const HubConfig& config, Model& model);

using FamilyRules = void(const HubConfig& config, Model& model);

// llama.cpp
FamilyRules llama, mistral, mixtral, phi_moe, olmoe, gpt_oss, llama4, hunyuan, dbrx, ernie,
    ernie_moe;
// qwen.cpp
FamilyRules qwen2, qwen2_moe, qwen3, qwen3_moe, qwen3_next, qwen3_5, qwen3_5_moe;
// deepseek.cpp
FamilyRules deepseek_v2, deepseek_v3, deepseek_v32, deepseek_v4, glm4_moe, kimi_linear;
void deepseek_experts(const HubConfig& config, Model& model, bool sigmoid);
void mark_deepseek_moe(const HubConfig& config, Model& model);
void latent_heads(const HubConfig& config, Model& model);
// minimax.cpp
FamilyRules minimax_m2, minimax_m3;
// local_shapes.cpp
FamilyRules gemma4, mimo_v2, step3p5;
// nemotron.cpp
FamilyRules nemotron_h;
// mistral_params.cpp
FamilyRules mistral_params;

}  // namespace moesim::detail::hub
