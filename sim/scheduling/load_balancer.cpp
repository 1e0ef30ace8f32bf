#include "sim/scheduling/load_balancer.hpp"

#include <fmt/core.h>

#include "sim/policies/tables.hpp"

namespace moesim {

LoadBalancer::LoadBalancer(Balancer policy, Rng rng)
    : LoadBalancer(detail::make_policy(policy), rng) {}

void LoadBalancer::follow(std::span<Scheduler* const> ranks) {
  constexpr std::size_t kFewRanks = 16;  // visiting each of these is as quick
  if (order_) return order_->reset(ranks);
  if (ranks.size() > kFewRanks) order_ = std::make_shared<detail::RankOrder>(ranks);
}

std::size_t LoadBalancer::choose(std::span<Scheduler* const> ranks, const Sequence& sequence) {
  if (next_ >= ranks.size()) next_ = 0;
  const std::size_t chosen =
      policy_->choose({sequence, ranks, next_, rng_, settings_, order_.get()});
  if (chosen >= ranks.size()) {
    throw InputError("the balancing policy",
                     fmt::format("chose rank {} of {}; return an index into choice.ranks", chosen,
                                 ranks.size()));
  }
  next_ = chosen + 1;
  return chosen;
}

}  // namespace moesim
