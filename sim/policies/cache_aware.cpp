// Sends a request to the rank that would have the least to compute up to its first token.
#include <tuple>

#include "sim/policies.hpp"

namespace moesim::detail {
namespace {

class CacheAware final : public BalancingPolicy {
 public:
  std::size_t choose(const RankChoice& choice) override {
    // Assumed: a rank is overloaded a quarter, and a few requests, above the mean.
    constexpr double kTolerance = 1.25;
    constexpr double kSlackRequests = 4;
    double total = 0;
    for (const Scheduler* rank : choice.ranks) total += rank->requests();
    const double limit =
        kTolerance * total / static_cast<double>(choice.ranks.size()) + kSlackRequests;
    return choice.cheapest([&](const Scheduler& rank) {
      const std::int64_t work =
          rank.uncached_queued_tokens() - rank.memory().reported_tokens(choice.sequence);
      return std::tuple{rank.requests() > limit, work, rank.requests()};
    });
  }
};

}  // namespace

std::unique_ptr<BalancingPolicy> make_cache_aware() { return std::make_unique<CacheAware>(); }

}  // namespace moesim::detail
