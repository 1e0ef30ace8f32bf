// Expert placements: making balanced ones, scoring them, and reading and writing their files.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "models/routing/recordings.hpp"

namespace moesim {

// The expert in each slot: [layer][slot]. Slot s is on rank s / (slots per rank).
using Placement = std::vector<std::vector<int>>;

struct GpuGroups {
  int gpus = 1;
  int nodes = 1;
  int expert_groups = 1;  // above 1, and a multiple of `nodes`: each group stays inside one node

  bool confined() const { return expert_groups > 1 && expert_groups % nodes == 0; }
};

enum class Effort {
  kQuick,    // about a millisecond for 58 layers of 256 experts; for use inside a run
  kThorough  // under 2 s for the same
};

// Spreads the experts and `redundant` extra copies so that the busiest GPU has least load, an
// expert's load being split evenly over its copies. No GPU holds an expert twice. With several
// loads it places for all of them. Experts + redundant must be a multiple of the GPUs.
Placement balance_experts(std::span<const ExpertLoad> loads, const GpuGroups& groups, int redundant,
                          Effort effort);

// Max / mean of GPU load, averaged over the layers that have any.
double gpu_imbalance(const Placement& placement, const ExpertLoad& load, int gpus);

// SGLang's {"physical_to_logical_map": [layer][slot]}.
Placement read_placement(const Path& file);
std::string placement_text(const Placement& placement);

// The gpu_imbalance of one file of counts.
struct PlacementScore {
  Path counts;
  double placed = 0;
  double contiguous = 0;  // experts in order, without copies
};

struct PlacementResult {
  Placement placement;
  std::vector<PlacementScore> scores;
  Warnings warnings;
};

// What `moesim place` does.
PlacementResult place_experts(const std::vector<Path>& counts, const GpuGroups& groups,
                              int redundant);

}  // namespace moesim
