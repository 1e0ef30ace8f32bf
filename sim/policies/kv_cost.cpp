// Takes the rank of least cost, as Dynamo's KV router does: the prompt tokens that it would have to
// compute, with a weight, plus the tokens that its requests would hold.
#include "sim/policies.hpp"

namespace moesim::detail {
namespace {

class KvCost final : public BalancingPolicy {
 public:
  std::size_t choose(const RankChoice& choice) override {
    return choice.cheapest([&](const Scheduler& rank) {
      const std::int64_t to_compute =
          rank.uncached_queued_tokens() - rank.memory().reported_tokens(choice.sequence);
      const std::int64_t held = rank.memory().held_tokens() + rank.waiting_tokens();
      return choice.settings.overlap_weight * static_cast<double>(to_compute) +
             static_cast<double>(held);
    });
  }
};

}  // namespace

std::unique_ptr<BalancingPolicy> make_kv_cost() { return std::make_unique<KvCost>(); }

}  // namespace moesim::detail
