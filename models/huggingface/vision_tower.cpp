// Each formula follows that family's vision model in Transformers.
#include "models/huggingface/vision_tower.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"

namespace moesim::detail {
namespace {

struct Tower {
  HubConfig config;
  double layers = 0;
  double width = 0;
  double inner = 0;
  double text = 0;  // the text model's hidden size

  double size(std::string_view key, int fallback) const { return config.size(key, fallback); }
  double patch_embedding() const { return 3 * std::pow(size("patch_size", 14), 2) * width; }
  double merged() const { return width * std::pow(size("spatial_merge_size", 2), 2); }
  // Attention and a plain FFN, all with biases, and two LayerNorms.
  double blocks() const {
    return layers * (4 * width * width + 2 * width * inner + inner + 9 * width);
  }
  // Attention and a gated FFN, without biases.
  double gated_blocks(int norms) const { return layers * width * (4 * width + 3 * inner + norms); }
  // Two matrices with biases, from the merged patches to the text model.
  double merger() const { return (merged() + 1) * (merged() + text); }
};

// DeepStack takes features from inner layers too, each through a merger of its own.
double qwen_tower(const Tower& tower) {
  const auto taps = static_cast<double>(tower.config.sizes("deepstack_visual_indexes").size());
  return tower.size("temporal_patch_size", 2) * tower.patch_embedding() +
         (tower.size("num_position_embeddings", 0) + 3) * tower.width + tower.blocks() +
         (1 + taps) * tower.merger() + taps * 2 * tower.merged();
}

double llama4_tower(const Tower& tower) {
  const double patches = std::pow(
      std::floor(tower.size("image_size", 336) / std::max(1.0, tower.size("patch_size", 14))), 2);
  const double output = tower.size("projector_output_dim", 0);
  return tower.patch_embedding() + (patches + 6) * tower.width + tower.blocks() +
         tower.inner * tower.size("projector_input_dim", 0) + output * (output + tower.text);
}

// Kimi-K3's attention is wider than its residual. Its lack of biases is passed over.
double kimi_tower(const Tower& tower) {
  const double positions =
      tower.size("init_pos_emb_height", 64) * tower.size("init_pos_emb_width", 64);
  const double wider = tower.size("qkv_hidden_size", static_cast<int>(tower.width)) - tower.width;
  return tower.patch_embedding() + (positions + 5) * tower.width + tower.blocks() +
         tower.layers * 4 * tower.width * wider + tower.merger();
}

double gemma4_tower(const Tower& tower) {
  return tower.patch_embedding() + 2 * tower.size("position_embedding_size", 0) * tower.width +
         tower.gated_blocks(4) + tower.layers * 2 * tower.size("head_dim", 0) +
         tower.width * tower.text;
}

double pixtral_tower(const Tower& tower) {
  return tower.patch_embedding() + tower.gated_blocks(2) +
         (2 + tower.merged() + tower.text) * tower.width + tower.text * tower.text;
}

// Each patch is projected to the text model's size, and then four of them are merged.
double minimax_tower(const Tower& tower) {
  return 2 * (tower.patch_embedding() + tower.width) + tower.blocks() +
         tower.text * (tower.width + 6 * tower.text + 4);
}

// Two 3 x 3 convolutions each halve the grid and double the width. A block has two layer scales.
double step_tower(Tower tower) {
  constexpr int kInner = 8960;  // Transformers' default; the publisher gives only a ratio
  tower.inner = tower.size("intermediate_size", kInner);
  const double positions = tower.size("max_position_embeddings", 2704);
  return tower.patch_embedding() + tower.blocks() +
         tower.width *
             (positions + 2 * tower.layers + 9 * (2 + 8) * tower.width + 8 + 4 * tower.text);
}

double tower_parameters(const HubConfig& whole, int hidden) {
  const std::string_view key = whole.spelling({"vision_config", "vision_encoder"});
  if (!whole.has(key)) return 0;
  const HubConfig config = whole.child(key);
  const auto size = [&](std::initializer_list<std::string_view> keys) -> double {
    return config.size(config.spelling(keys), 0);
  };
  Tower tower{config, size({"num_hidden_layers", "vt_num_hidden_layers", "depth", "layers"}),
              size({"hidden_size", "vt_hidden_size", "width"}),
              size({"intermediate_size", "vt_intermediate_size"}), 1.0 * hidden};
  if (tower.layers * tower.width == 0) return 0;
  if (tower.inner == 0) tower.inner = 4 * tower.width;  // assumed: the usual ratio
  const std::string type = config.text("model_type");
  if (config.has("depth")) return qwen_tower(tower);
  if (config.has("vt_hidden_size")) return kimi_tower(tower);
  if (whole.text("model_type") == "minimax_m3_vl") return minimax_tower(tower);
  if (whole.text("model_type") == "step3p7") return step_tower(tower);
  if (type == "llama4_vision_model") return llama4_tower(tower);
  if (type == "gemma4_vision") return gemma4_tower(tower);
  if (type == "pixtral" || key == "vision_encoder") return pixtral_tower(tower);
  return tower.patch_embedding() + tower.blocks() + tower.merger();  // assumed: a plain ViT
}

}  // namespace

// The text model can be simulated whatever the tower's config holds.
double vision_tower_parameters(const HubConfig& whole, int hidden) {
  try {
    return tower_parameters(whole, hidden);
  } catch (const InputError&) {
    return 0;
  }
}

}  // namespace moesim::detail
