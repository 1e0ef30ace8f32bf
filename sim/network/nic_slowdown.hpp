// What slow NICs do to one replica. Ranks move in lockstep, so traffic that crosses the network
// waits for the slowest NIC that it uses. Traffic inside a node, and other stages', is untouched.
#pragma once

#include <vector>

#include "sim/network/network.hpp"

namespace moesim::detail {

// Factors on time, for one pipeline stage.
struct NicSlowdown {
  double collectives = 1;  // those that leave their node
  double hand_on = 1;      // from the stage before
};

// For each of the stages, of `stage_gpus` each, that start at `first`. Empty if nothing is slowed.
std::vector<NicSlowdown> nic_slowdowns(const Network& network, GpuId first, int stage_gpus,
                                       int stages);

}  // namespace moesim::detail
