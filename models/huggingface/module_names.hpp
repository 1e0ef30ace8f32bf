// What each family's checkpoints call the modules of a layer.
#pragma once

#include <string>
#include <vector>

#include "models/model.hpp"

namespace moesim::detail {

// One matrix stands for each part: the queries', the output's, and an FFN's down projection.
enum class ModulePart { kAttention, kAttentionOutput, kDense, kExperts };

// Every whole name that the part may have in that layer. In an MoE layer, kDense is the shared
// expert. MLX has a name of its own for the routed experts.
std::vector<std::string> module_names(const Model& model, int layer, ModulePart part, bool mlx);

// The up projections that go with these down projections. Engines fuse the gate into them, and
// some checkpoints then name them so.
std::vector<std::string> up_names(std::vector<std::string> down_names, bool fused);

}  // namespace moesim::detail
