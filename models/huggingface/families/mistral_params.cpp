// Mistral's own params.json, the only description that Mistral Large 3 has.
#include <algorithm>

#include "models/huggingface/families/rules.hpp"

namespace moesim::detail::hub {

void mistral_params(const HubConfig& config, Model& model) {
  for (const char* key : {"dsa", "kv_sharing"}) {
    if (config.has(key)) config.refuse(key, "this part of a params.json");
  }
  model.hidden = config.size("dim");
  model.max_context = config.size("max_position_embeddings", 128000);  // vLLM's default
  model.dense_width = config.size("hidden_dim");
  model.tied_embeddings = config.flag("tied_embeddings");
  set_layer_count(config, "n_layers", model);
  const int heads = config.size("n_heads");
  model.attention = {heads, config.size("n_kv_heads", heads),
                     config.size("head_dim", model.hidden / std::max(1, heads))};
  if (config.has("kv_lora_rank")) latent_heads(config, model);
  slide(config, model, [](int) { return true; });
  if (!config.has("moe")) return;
  model.family = model.attention.latent() ? "mistral_large_3" : "mixtral";
  const HubConfig moe = config.child("moe");
  Experts& experts = model.experts;
  experts = {moe.size("num_experts"), moe.size("num_experts_per_tok"),
             moe.size("expert_hidden_dim", model.dense_width)};
  experts.shared_width = product(moe.size("num_shared_experts", 0), experts.width);
  experts.groups = interval(moe, "num_expert_groups", 1);
  experts.groups_per_token = interval(moe, "num_expert_groups_per_tok", experts.groups);
  const int first = moe.size("first_k_dense_replace", 0);
  const int every = interval(moe, "route_every_n", 1);
  mark_moe(model, [=](int i) { return i >= first && i % every == 0; });
}

}  // namespace moesim::detail::hub
