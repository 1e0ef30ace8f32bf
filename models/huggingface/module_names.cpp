#include "models/huggingface/module_names.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "models/attention/kind.hpp"

namespace moesim::detail {
namespace {

// Each member lists spellings: the publisher's, Transformers', the engines' fused ones and MLX's.
struct Spellings {
  std::string_view family;  // or the start of its name
  std::string_view attention = "self_attn.q_proj self_attn.q_b_proj self_attn.qkv_proj";
  std::string_view output = "self_attn.o_proj";
  std::string_view dense = "mlp.down_proj";
  std::string_view shared = "mlp.shared_experts.down_proj mlp.shared_expert.down_proj";
  std::string_view experts =
      "mlp.experts.0.down_proj mlp.experts.down_proj mlp.switch_mlp.down_proj";
  std::string_view stacks = "model.layers language_model.model.layers model.language_model.layers";
};

constexpr Spellings sparse_moe_block(std::string_view family) {
  return {.family = family,
          .shared = "block_sparse_moe.shared_experts.down_proj mlp.shared_experts.down_proj",
          .experts =
              "block_sparse_moe.experts.0.w2 block_sparse_moe.switch_mlp.down_proj "
              "block_sparse_moe.output_linear mlp.experts.0.down_proj"};
}

constexpr Spellings kSpellings[] = {
    {"deepseek_v4", "attn.wq_b self_attn.q_b_proj", "attn.wo_b self_attn.o_b_proj", "ffn.w2",
     "ffn.shared_experts.w2 mlp.shared_experts.down_proj",
     "ffn.experts.0.w2 mlp.experts.0.down_proj", "layers model.layers"},
    {.family = "gemma4",
     .shared = "mlp.down_proj",
     .experts = "experts.0.down_proj experts.down_proj moe.experts.0.down_proj"},
    sparse_moe_block("granitemoe"),
    {.family = "hunyuan", .shared = "mlp.shared_mlp.down_proj"},
    sparse_moe_block("kimi_linear"),
    {.family = "llama4",
     .dense = "feed_forward.down_proj",
     .shared = "feed_forward.shared_expert.down_proj",
     .experts = "feed_forward.experts.0.down_proj feed_forward.experts.down_proj"},
    sparse_moe_block("minimax"),
    {"mistral_large_3", "attention.wq_b self_attn.q_b_proj", "attention.wo self_attn.o_proj",
     "feed_forward.w2 mlp.down_proj", "shared_experts.w2 mlp.shared_experts.down_proj",
     "experts.0.w2 mlp.experts.0.down_proj", "layers model.layers"},
    sparse_moe_block("mixtral"),
    {"nemotron_h", "mixer.q_proj", "mixer.o_proj", "mixer.down_proj",
     "mixer.shared_experts.down_proj", "mixer.experts.0.down_proj mixer.switch_mlp.fc2",
     "backbone.layers model.layers"},
    sparse_moe_block("phimoe"),
    {.family = "step3p",
     .shared = "share_expert.down_proj",
     .experts = "moe.down_proj moe.experts.0.down_proj"},
};

std::string_view spellings_of(const Spellings& family, const Layer& layer, ModulePart part) {
  if (part == ModulePart::kExperts) return family.experts;
  if (part == ModulePart::kDense) return layer.moe ? family.shared : family.dense;
  const bool input = part == ModulePart::kAttention;
  if (&attention_kind(layer) == &kLinearAttention) {
    return input ? "linear_attn.in_proj_qkv linear_attn.in_proj_qkvz" : "linear_attn.out_proj";
  }
  if (&attention_kind(layer) == &kMamba2Attention)
    return input ? "mixer.in_proj" : "mixer.out_proj";
  return input ? family.attention : family.output;
}

// Nemotron numbers blocks, where the rest number layers.
int number_in_stack(const Model& model, int layer, ModulePart part) {
  if (model.family != "nemotron_h") return layer;
  const bool ffn = part == ModulePart::kDense || part == ModulePart::kExperts;
  int number = ffn ? blocks_of(model.layers[layer]) - 1 : 0;
  for (int before = 0; before < layer; ++before) number += blocks_of(model.layers[before]);
  return number;
}

}  // namespace

std::vector<std::string> module_names(const Model& model, int layer, ModulePart part, bool mlx) {
  const auto* row = std::ranges::find_if(
      kSpellings, [&](const Spellings& each) { return model.family.starts_with(each.family); });
  const Spellings family = row == std::end(kSpellings) ? Spellings{} : *row;
  const int number = number_in_stack(model, layer, part);
  std::vector<std::string> names;
  std::istringstream stacks{std::string(family.stacks)};
  for (std::string stack; stacks >> stack;) {
    std::istringstream modules{std::string(spellings_of(family, model.layers[layer], part))};
    for (std::string name; modules >> name;) {
      if (!mlx && name.find("switch_mlp") != std::string::npos) continue;
      names.push_back(fmt::format("{}.{}.{}", stack, number, name));
    }
  }
  return names;
}

std::vector<std::string> up_names(std::vector<std::string> down_names, bool fused) {
  const std::pair<std::string_view, std::string_view> spellings[] = {
      {"down_proj", fused ? "gate_up_proj" : "up_proj"},
      {"w2", fused ? "w13" : "w3"},
      {"output_linear", "input_linear"},
      {"fc2", "fc1"}};
  for (std::string& name : down_names) {
    for (const auto& [down, up] : spellings) {
      if (name.ends_with(down)) name.replace(name.size() - down.size(), down.size(), up);
    }
  }
  return down_names;
}

}  // namespace moesim::detail
