// Expert-parallel load balancing (EPLB) of one layer.
#pragma once

#include <vector>

#include "sim/experts/placement.hpp"

namespace moesim {

// One layer's experts, or those of one node: [recording][expert].
using LayerLoads = std::vector<std::vector<double>>;

// The expert in each slot, GPU by GPU. It needs `experts <= gpus * slots_per_gpu` and
// `slots_per_gpu <= experts`. The effort of a layer is shared among its `parts`.
std::vector<int> balance_layer(const LayerLoads& loads, int gpus, int slots_per_gpu, Effort effort,
                               int parts);

}  // namespace moesim
