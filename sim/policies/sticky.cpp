// Sends each turn of a session to the rank that took the one before, as a session cookie does. A
// new session, or one whose rank has gone, goes to the rank with the fewest requests.
#include <algorithm>
#include <unordered_map>

#include "sim/policies.hpp"

namespace moesim::detail {
namespace {

class Sticky final : public BalancingPolicy {
 public:
  std::size_t choose(const RankChoice& choice) override {
    const auto quietest = [&] {
      return choice.least_loaded([](const Scheduler& rank) {
        return RankOrder::Load{rank.requests(), 0};
      });
    };
    const std::int64_t session = choice.sequence.request.conversation;
    if (session < 0) return quietest();
    Home& home = home_of(session, choice.ranks.size());
    if (home.index >= choice.ranks.size() || choice.ranks[home.index] != home.rank) {
      home.index = home.rank == nullptr
                       ? choice.ranks.size()
                       : std::ranges::find(choice.ranks, home.rank) - choice.ranks.begin();
      if (home.index == choice.ranks.size()) home.index = quietest();
      home.rank = choice.ranks[home.index];
    }
    return home.index;
  }

 private:
  struct Home {
    const Scheduler* rank = nullptr;
    std::size_t index = 0;  // where it last was among the ranks
  };

  // Sessions that were silent while thousands of others spoke on each rank are forgotten.
  Home& home_of(std::int64_t session, std::size_t ranks) {
    constexpr std::size_t kSessionsOfRank = 4096;
    if (recent_.size() > kSessionsOfRank * ranks) older_ = std::exchange(recent_, {});
    if (auto known = older_.extract(session)) recent_.insert(std::move(known));
    return recent_[session];
  }

  std::unordered_map<std::int64_t, Home> recent_;
  std::unordered_map<std::int64_t, Home> older_;
};

}  // namespace

std::unique_ptr<BalancingPolicy> make_sticky() { return std::make_unique<Sticky>(); }

}  // namespace moesim::detail
