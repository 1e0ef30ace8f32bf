#include "sim/scheduling/load_balancer.hpp"

#include <tuple>
#include <utility>

namespace moesim {
namespace {

// The first of the best, looking from `start`, so that ties go round.
template <class Cost>
std::size_t cheapest(std::span<Scheduler* const> ranks, std::size_t start, const Cost& cost) {
  std::size_t best = start;
  auto least = cost(*ranks[best]);
  for (std::size_t i = start + 1; i != start + ranks.size(); ++i) {
    const std::size_t index = i < ranks.size() ? i : i - ranks.size();
    const auto value = cost(*ranks[index]);
    if (value < least) std::tie(best, least) = std::pair{index, value};
  }
  return best;
}

}  // namespace

std::size_t LoadBalancer::choose(std::span<Scheduler* const> ranks, const Sequence& sequence) {
  if (next_ >= ranks.size()) next_ = 0;
  std::size_t chosen = next_;
  if (policy_ == Balancer::kRandom) chosen = rng_.below(ranks.size());
  if (policy_ == Balancer::kLeastLoaded) chosen = least_loaded(ranks);
  if (policy_ == Balancer::kCacheAware) chosen = longest_prefix(ranks, sequence);
  next_ = chosen + 1;
  return chosen;
}

std::size_t LoadBalancer::least_loaded(std::span<Scheduler* const> ranks) const {
  return cheapest(ranks, next_, [](const Scheduler& rank) {
    return std::pair{rank.queued_tokens(), rank.requests()};
  });
}

std::size_t LoadBalancer::longest_prefix(std::span<Scheduler* const> ranks,
                                         const Sequence& sequence) const {
  // Assumed: a rank is overloaded a quarter, and a few requests, above the mean.
  constexpr double kTolerance = 1.25;
  constexpr double kSlackRequests = 4;
  double total = 0;
  for (const Scheduler* rank : ranks) total += rank->requests();
  const double limit = kTolerance * total / static_cast<double>(ranks.size()) + kSlackRequests;
  return cheapest(ranks, next_, [&](const Scheduler& rank) {
    const std::int64_t work = rank.queued_tokens() - rank.memory().cached_tokens(sequence);
    return std::tuple{rank.requests() > limit, work, rank.requests()};
  });
}

}  // namespace moesim
