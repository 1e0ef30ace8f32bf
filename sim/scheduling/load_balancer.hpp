// Applies a balancing policy to one pool.
#pragma once

#include <memory>
#include <span>

#include "sim/policies.hpp"

namespace moesim {

// Chooses among the attention ranks of all the replicas that are up.
class LoadBalancer {
 public:
  LoadBalancer(Balancer policy, Rng rng);
  LoadBalancer(std::unique_ptr<BalancingPolicy> policy, Rng rng)
      : policy_(std::move(policy)), rng_(rng) {}

  void tune(const BalancerSettings& settings) { settings_ = settings; }

  // Speeds up the choice among many ranks. choose() must then be given just these, and a rank can
  // be followed by one balancer only.
  void follow(std::span<Scheduler* const> ranks);

  // Returns an index into `ranks`, which is not empty.
  std::size_t choose(std::span<Scheduler* const> ranks, const Sequence& sequence);

 private:
  std::shared_ptr<BalancingPolicy> policy_;
  Rng rng_;
  std::size_t next_ = 0;
  BalancerSettings settings_;
  std::shared_ptr<detail::RankOrder> order_;
};

}  // namespace moesim
