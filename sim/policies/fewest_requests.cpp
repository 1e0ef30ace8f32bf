// Sends a request to the rank with the fewest requests, waiting or running, as vLLM does among its
// dp ranks. It knows nothing of their lengths.
#include "sim/policies.hpp"

namespace moesim::detail {
namespace {

class FewestRequests final : public BalancingPolicy {
 public:
  std::size_t choose(const RankChoice& choice) override {
    return choice.least_loaded([](const Scheduler& rank) {
      return RankOrder::Load{rank.requests(), rank.waiting()};
    });
  }
};

}  // namespace

std::unique_ptr<BalancingPolicy> make_fewest_requests() {
  return std::make_unique<FewestRequests>();
}

}  // namespace moesim::detail
