// Draws two ranks at random, and takes the one with fewer requests (Mitzenmacher, 2001).
#include "sim/policies.hpp"

namespace moesim::detail {
namespace {

class PowerOfTwo final : public BalancingPolicy {
 public:
  std::size_t choose(const RankChoice& choice) override {
    const std::size_t ranks = choice.ranks.size();
    const std::size_t one = choice.rng.below(ranks);
    const std::size_t other = (one + 1 + choice.rng.below(ranks - 1)) % ranks;
    return choice.ranks[other]->requests() < choice.ranks[one]->requests() ? other : one;
  }
};

}  // namespace

std::unique_ptr<BalancingPolicy> make_power_of_two() { return std::make_unique<PowerOfTwo>(); }

}  // namespace moesim::detail
