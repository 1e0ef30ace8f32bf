// Adds three scores from 0 to 1, each with its weight, as llm-d's scheduler does: the share of the
// prompt that a rank has cached, how short its queue is among the others', and its free KV memory.
#include <algorithm>

#include "sim/policies.hpp"

namespace moesim::detail {
namespace {

class WeightedScore final : public BalancingPolicy {
 public:
  std::size_t choose(const RankChoice& choice) override {
    const auto queues = std::ranges::minmax(choice.ranks, {}, &Scheduler::waiting);
    const double longest = queues.max->waiting();
    const double spread = std::max(1.0, longest - queues.min->waiting());
    const double prompt = choice.sequence.known_tokens();
    const BalancerSettings& weights = choice.settings;
    return choice.cheapest([&](const Scheduler& rank) {
      return -(weights.prefix_weight * rank.memory().reported_tokens(choice.sequence) / prompt +
               weights.queue_weight * (longest - rank.waiting()) / spread +
               weights.kv_weight * (1 - rank.memory().used_share()));
    });
  }
};

}  // namespace

std::unique_ptr<BalancingPolicy> make_weighted_score() { return std::make_unique<WeightedScore>(); }

}  // namespace moesim::detail
