// Sends a request to the rank with the fewest prompt tokens queued. It knows nothing of caches.
#include "sim/policies.hpp"

namespace moesim::detail {
namespace {

class LeastLoaded final : public BalancingPolicy {
 public:
  std::size_t choose(const RankChoice& choice) override {
    return choice.least_loaded([](const Scheduler& rank) {
      return RankOrder::Load{rank.queued_tokens(), rank.requests()};
    });
  }
};

}  // namespace

std::unique_ptr<BalancingPolicy> make_least_loaded() { return std::make_unique<LeastLoaded>(); }

}  // namespace moesim::detail
