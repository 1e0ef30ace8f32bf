// The settings that say which GPUs hold which experts: redundancy, rebalancing and offloading.
#pragma once

#include <optional>
#include <vector>

#include "sim/scenario/deployment.hpp"

namespace moesim {

enum class PlacementPolicy { kContiguous, kRoundRobin, kBalanced, kFile };
enum class Sharding { kReduceActivations, kGatherWeights };
enum class OnMiss { kWait, kStandIn };

// The defaults are vLLM's.
struct Rebalancing {
  int window_steps = 1000;
  int interval_steps = 3000;
};

struct Fp8Experts {
  int hottest = 0;
  std::vector<int> experts;

  int count() const;  // if none of `experts` is among the hottest
};

struct Residency {
  int experts = 1;
  Storage source = Storage::kHost;
  OnMiss on_miss = OnMiss::kWait;
};

// The scenario's "placement".
struct PlacementSettings {
  PlacementPolicy policy = PlacementPolicy::kContiguous;
  Path file;
  int redundant_experts = 0;
  Path counts;
  std::optional<bool> groups_within_nodes;
  std::optional<Rebalancing> rebalance;
  Sharding sharding = Sharding::kReduceActivations;
  std::optional<int> group_gpus;
  std::optional<Fp8Experts> fp8_experts;
  std::optional<Residency> residency;

  // A prefill pool that does not spread its experts has nowhere to put copies.
  int redundant_in(const Pool& pool) const {
    return pool.phase == Phase::kPrefill && pool.ep == 1 && file.empty() ? 0 : redundant_experts;
  }
};

void describe(Fields& fields, PlacementSettings& placement);

// Lets a policy's name or a file's path stand for the object, or for its "policy".
void expand_placement(Json& value, Place& place);

}  // namespace moesim
