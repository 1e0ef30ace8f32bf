// Turns each tool's words for one module's format into a WeightFormat. Nothing stands for 16 bits.
#pragma once

#include <optional>

#include "models/huggingface/config.hpp"

namespace moesim::detail {

struct StatedFormat {
  int bits = 16;
  bool floating = false;
  int group = WeightFormat::kWholeRow;  // weights that share a scale
  bool blocks = false;                  // the scales are for two-dimensional blocks
  bool zero_points = false;
  int activation_bits = 16;
};

// A format without a rule is refused at `key` of `settings`.
std::optional<WeightFormat> stated_format(const StatedFormat& stated, const HubConfig& settings,
                                          std::string_view key);

// Its group_size, where -1 means a whole row.
int group_of(const HubConfig& settings, int fallback);

// With the keys that GPTQ and auto-round share: bits, group_size, sym, data_type and act_bits.
StatedFormat with_changes(StatedFormat stated, const HubConfig& changes);
std::optional<WeightFormat> changed_format(const StatedFormat& usual, const HubConfig& changes);

std::optional<WeightFormat> compressed_tensors_format(const HubConfig& group);
std::optional<WeightFormat> quark_format(const HubConfig& module);
std::optional<WeightFormat> model_optimizer_format(const HubConfig& settings);

}  // namespace moesim::detail
