#include "models/huggingface/stated_format.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace moesim::detail {
namespace {

bool mentions(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

// Quark may quantise a tensor in stages, or its scales too. The narrowest is what is stored.
StatedFormat quark_tensor(const HubConfig& module, std::string_view key) {
  constexpr std::pair<std::string_view, int> kBits[] = {
      {"fp4", 4}, {"int4", 4}, {"fp8", 8}, {"int8", 8}, {"float16", 16}};
  StatedFormat narrowest;
  for (const HubConfig& stage : module.objects(key)) {
    const std::string dtype =
        stage.text(stage.text("dtype") == "mx" ? "mx_element_dtype" : "dtype");
    const auto* row =
        std::ranges::find_if(kBits, [&](auto each) { return mentions(dtype, each.first); });
    if (row == std::end(kBits)) stage.refuse("dtype", fmt::format("\"{:.80}\"", dtype));
    if (row->second >= narrowest.bits) continue;
    const bool blocks = stage.text("qscheme") == "per_block";
    narrowest = {row->second, !mentions(dtype, "int"),
                 blocks ? WeightFormat::kWholeRow : group_of(stage, WeightFormat::kWholeRow),
                 blocks, !stage.flag("symmetric", true)};
  }
  return narrowest;
}

}  // namespace

std::optional<WeightFormat> stated_format(const StatedFormat& stated, const HubConfig& settings,
                                          std::string_view key) {
  if (stated.bits >= 16) return {};
  if (stated.bits != 4 && stated.bits != 8) {
    settings.refuse(key, fmt::format("{}-bit weights", stated.bits));
  }
  WeightFormat format;
  if (!stated.floating) {
    format.dtype = stated.bits == 4 ? Dtype::kInt4 : Dtype::kInt8;
    const int usual_group = stated.bits == 4 ? 32 : WeightFormat::kWholeRow;
    format.group_size = stated.group == usual_group ? 0 : stated.group;
    format.zero_point_bits = stated.zero_points && stated.group > 0 ? stated.bits : 0;
  } else if (stated.bits == 8) {
    format = {Dtype::kFp8, stated.blocks, stated.blocks ? 0 : std::max(0, stated.group)};
  } else {
    format.dtype = stated.group == 32 ? Dtype::kMxfp4 : Dtype::kNvfp4;
  }
  const int activations = std::clamp(stated.activation_bits, stated.bits, 16);
  if (activations != usual_activation_bits(format.dtype)) format.activation_bits = activations;
  return format;
}

int group_of(const HubConfig& settings, int fallback) {
  const std::string_view key = settings.spelling({"group_size", "q_group_size"});
  if (settings.is_number(key, -1) || settings.is_number(key, 0)) return WeightFormat::kWholeRow;
  return settings.size(key, fallback);
}

StatedFormat with_changes(StatedFormat stated, const HubConfig& changes) {
  stated.bits = changes.size("bits", stated.bits);
  stated.group = group_of(changes, stated.group);
  if (changes.has("group_size")) {
    stated.blocks = stated.group > 0 && changes.sizes("group_size").size() > 1;
  }
  stated.zero_points = !changes.flag("sym", !stated.zero_points);
  stated.activation_bits = changes.size("act_bits", stated.activation_bits);
  if (changes.has("data_type")) stated.floating = !mentions(changes.text("data_type"), "int");
  return stated;
}

std::optional<WeightFormat> changed_format(const StatedFormat& usual, const HubConfig& changes) {
  return stated_format(with_changes(usual, changes), changes, "bits");
}

std::optional<WeightFormat> compressed_tensors_format(const HubConfig& group) {
  const HubConfig weights = group.child("weights");
  const bool quantises_inputs = group.has("input_activations");
  return stated_format({weights.size("num_bits"), weights.text("type") == "float",
                        group_of(weights, WeightFormat::kWholeRow),
                        weights.text("strategy") == "block", !weights.flag("symmetric", true),
                        quantises_inputs ? group.child("input_activations").size("num_bits") : 16},
                       weights, "num_bits");
}

std::optional<WeightFormat> quark_format(const HubConfig& module) {
  StatedFormat stated = quark_tensor(module, "weight");
  stated.activation_bits = quark_tensor(module, "input_tensors").bits;
  return stated_format(stated, module, "weight");
}

// Such as FP8, NVFP4, W4A16_NVFP4, W4A8_MXFP4_FP8, INT4_AWQ and W8A8_SQ_PER_CHANNEL.
std::optional<WeightFormat> model_optimizer_format(const HubConfig& settings) {
  const std::string name = settings.text("quant_algo");
  StatedFormat stated{8, true};
  if (mentions(name, "NVFP4") || mentions(name, "MXFP4")) {
    stated = {4, true, mentions(name, "MXFP4") ? 32 : 16};
  } else if (name.ends_with("_AWQ") || name.starts_with("W4A16")) {
    stated = {4, false, group_of(settings, 128)};
  } else if (name.starts_with("INT8") || name.starts_with("W8A")) {
    stated.floating = false;
  } else if (name == "MXFP8") {
    stated.group = 32;
  } else if (name.starts_with("FP8")) {
    stated.blocks = name == "FP8_PB_WO" || name == "FP8_BLOCK_SCALES";
  } else {
    settings.refuse("quant_algo", fmt::format("\"{:.80}\"", name));
  }
  const bool weights_only =
      mentions(name, "A16") || name == "INT4_AWQ" || (!stated.floating && name.ends_with("_WO"));
  stated.activation_bits = mentions(name, "A8") ? 8 : stated.bits;
  if (weights_only) stated.activation_bits = 16;
  return stated_format(stated, settings, "quant_algo");
}

}  // namespace moesim::detail
