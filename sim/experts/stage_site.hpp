// Where in the cluster a replica runs, and the collectives of its groups of GPUs.
#pragma once

#include <vector>

#include "hardware/collectives.hpp"
#include "sim/experts/outcome.hpp"
#include "sim/scenario/scenario.hpp"

namespace moesim {

// The GPUs of a replica's first pipeline stage. Its other stages are taken to be wired alike.
struct StageSite {
  const Scenario* scenario = nullptr;
  const Model* model = nullptr;  // as served
  const Pool* pool = nullptr;
  const Profile* profile = nullptr;
  const Topology* topology = nullptr;
  GpuId first = 0;
  std::vector<GpuId> neighbours;  // the first GPUs of other stages, which may share links with it

  const Gpu& gpu() const { return topology->gpu(first); }
  const EngineCosts& costs() const { return profile->engine_costs; }

  // Of the stage's first `gpus`, while each other such group runs the same collective.
  Collectives collectives(int gpus) const;
};

// An all-gather of `size` and the reduce-scatter that answers it, inside the engine.
Seconds gather_and_scatter(const Collectives& group, const EngineCosts& costs, Bytes size);

// What each GPU sends in one pass round a ring, such as an all-gather of `size`.
LinkBytes ring_bytes(const Collectives& group, Bytes size);

namespace detail {

// Adds a collective of that group to the layer's exchange.
inline void add_collective(const Collectives& group, Seconds spent, ExpertTime& time) {
  time.exchange += spent;
  if (group.crosses_network()) time.on_network += spent;
}

}  // namespace detail
}  // namespace moesim
