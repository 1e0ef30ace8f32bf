// Parallel layouts (tp, dp, ep, pp): their defaults, their checks, and the GPUs that they take.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hardware/topology.hpp"
#include "sim/scenario/scenario.hpp"

namespace moesim {

// What is wrong with a pool's tp, dp, ep and pp, as a key of the pool and a problem.
struct LayoutProblem {
  std::string_view key;
  std::string problem;
};

std::optional<LayoutProblem> layout_problem(const Scenario& scenario, const Pool& pool);

// Fills in what follows from the engine, the GPU and whichever of tp, dp, ep and pp are set.
Pool with_defaults(const Scenario& scenario, Pool pool);

// Of the layouts of at most `max_gpus`, that with the fewest GPUs whose ranks each hold `tokens`.
std::optional<Pool> smallest_layout(const Scenario& scenario, const Pool& settings, double tokens,
                                    int max_gpus);

namespace detail {
// The same, of those that the engine would start.
std::optional<Pool> smallest_launchable_layout(const Scenario& scenario, const Pool& settings,
                                               double tokens, int max_gpus);
}  // namespace detail

// Such as "tp 8, dp 2, ep 16".
std::string layout_text(const Pool& pool);

// Where the replicas are. A replica's GPUs are consecutive: stage by stage, and in a stage rank by
// rank. One that fits in a node is not split over two.
struct Siting {
  std::vector<Cluster> parts;  // the nodes in use: the cluster's, then a prefill pool's own
  std::vector<GpuId> main;     // each replica's first GPU
  std::vector<GpuId> prefill;

  // Those of the pool with this role.
  std::vector<GpuId>& of(Role role) { return role == Role::kPrefill ? prefill : main; }
  const std::vector<GpuId>& of(Role role) const { return role == Role::kPrefill ? prefill : main; }
};

Siting site_replicas(const Scenario& scenario);

// The first GPU of a replica, after `used` GPUs. It starts a new node unless it fits in this one.
int next_start(int used, int replica_gpus, int node_gpus);

namespace detail {
// How many replicas fit after the first `used` of `gpus`.
int replicas_in(int used, int gpus, int replica_gpus, int node_gpus);
// The GPUs up to the end of that many more replicas.
int gpus_after(int used, int replicas, int replica_gpus, int node_gpus);
}  // namespace detail

}  // namespace moesim
