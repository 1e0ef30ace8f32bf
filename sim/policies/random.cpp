// Sends each request to a rank at random.
#include "sim/policies.hpp"

namespace moesim::detail {
namespace {

class RandomRank final : public BalancingPolicy {
 public:
  std::size_t choose(const RankChoice& choice) override {
    return choice.rng.below(choice.ranks.size());
  }
};

}  // namespace

std::unique_ptr<BalancingPolicy> make_random() { return std::make_unique<RandomRank>(); }

}  // namespace moesim::detail
