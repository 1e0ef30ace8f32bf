// Applies a balancing policy to one pool.
#pragma once

#include <span>

#include "sim/scheduling/scheduler.hpp"

namespace moesim {

// Chooses among the attention ranks of all the replicas that are up.
class LoadBalancer {
 public:
  LoadBalancer(Balancer policy, Rng rng) : policy_(policy), rng_(rng) {}

  // Returns an index into `ranks`, which is not empty.
  std::size_t choose(std::span<Scheduler* const> ranks, const Sequence& sequence);

 private:
  std::size_t least_loaded(std::span<Scheduler* const> ranks) const;
  std::size_t longest_prefix(std::span<Scheduler* const> ranks, const Sequence& sequence) const;

  Balancer policy_;
  Rng rng_;
  std::size_t next_ = 0;
};

}  // namespace moesim
