// Sends requests to each rank in turn.
#include "sim/policies.hpp"

namespace moesim::detail {
namespace {

class RoundRobin final : public BalancingPolicy {
 public:
  std::size_t choose(const RankChoice& choice) override { return choice.next_in_turn; }
};

}  // namespace

std::unique_ptr<BalancingPolicy> make_round_robin() { return std::make_unique<RoundRobin>(); }

}  // namespace moesim::detail
