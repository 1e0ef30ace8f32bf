#include <fmt/format.h>

#include "sim/policies.hpp"
#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

// Five turns, each of 1,600 new tokens and a reply of one. With every turn on its session's rank,
// turn t finds 1,600 t of its 1,600 (t + 1) tokens: 10 of 15.
double session_hits(const std::string& deployment) {
  return simulate_as_given(
             toy({R"("workload": {"rate_per_s": 5, "requests": 5000, "input_tokens": 1600,
      "output_tokens": 1, "conversation": {"turns": 5, "think_time_s": {"uniform": [1, 3]}}})",
                  fmt::format(R"("deployment": {{{}}})", deployment)}))
      .prefix_hit_rate;
}

TEST(SessionRouting, FollowsTheCache) {
  for (const char* name : {"sticky", "weighted_score", "kv_cost", "cache_aware"})
    EXPECT_NEAR(session_hits(fmt::format(R"("replicas": 8, "load_balancer": "{}")", name)),
                10 / 15.0, 0.01)
        << name;
}

// At random, turn t finds the j-th 1,600 tokens if one of the turns from j on took its rank.
TEST(SessionRouting, WithoutKnowledgeFindsWhatChanceGives) {
  double found = 0;
  for (int turn = 1; turn < 5; ++turn) {
    for (int earlier = 1; earlier <= turn; ++earlier) found += 1 - std::pow(7 / 8.0, earlier);
  }
  for (const char* keys : {R"("load_balancer": "power_of_two")", R"("load_balancer": "random")"})
    EXPECT_NEAR(session_hits(fmt::format(R"("replicas": 8, {})", keys)), found / 15, 0.02) << keys;
  for (const char* keys :
       {R"("load_balancer": "weighted_score", "balancer": {"prefix_weight": 0})",
        R"("load_balancer": "kv_cost", "balancer": {"overlap_weight": 0})",
        R"("load_balancer": "cache_aware", "balancer": {"cache_refresh_s": 1e6})"})
    EXPECT_LT(session_hits(fmt::format(R"("replicas": 8, {})", keys)), 1.5 * found / 15) << keys;
}

TEST(SessionRouting, LosesHitsAsItsKnowledgeAges) {
  const auto hits = [](double refresh_s) {
    return session_hits(fmt::format(
        R"("replicas": 8, "load_balancer": "weighted_score", "balancer": {{"cache_refresh_s": {}}})",
        refresh_s));
  };
  EXPECT_NEAR(hits(0.5), 10 / 15.0, 0.01);  // sooner than any next turn
  EXPECT_LT(hits(10), hits(3) - 0.05);
}

TEST(SessionRouting, ReusesPrefixesInAPrefillPool) {
  EXPECT_NEAR(
      session_hits(
          R"("replicas": 1, "load_balancer": "sticky", "prefill": {"tp": 1, "replicas": 4})"),
      10 / 15.0, 0.01);
}

// Balls into bins: 3,200 requests that outlast their arrivals, on 32 ranks. At random the fullest
// has about 100 + sqrt(2 x 100 x ln 32) = 126; with two choices, 100 + log2(ln 32) + O(1).
TEST(PowerOfTwoChoices, KeepsTheFullestRankNearTheMean) {
  const auto fullest = [](const char* name) {
    struct Counter final : Observer {
      void ended(const Sequence& sequence, Ending /*ending*/, Duration /*now*/) override {
        ++requests.at(sequence.seat.replica);
      }
      std::array<int, 32> requests{};
    } counter;
    simulate_as_given(
        toy({kMetronome, fmt::format(R"("deployment": {{"replicas": 32, "load_balancer": "{}"}},
        "workload": {{"requests": 3200, "input_tokens": 1, "output_tokens": 2}})",
                                     name)}),
        counter);
    return std::ranges::max(counter.requests);
  };
  EXPECT_LE(fullest("power_of_two"), 103);
  EXPECT_GE(fullest("random"), 112);
}

// Checks each quick choice against a visit to every rank.
class BothWays final : public BalancingPolicy {
 public:
  explicit BothWays(int& choices) : choices_(&choices) {}

  std::size_t choose(const RankChoice& choice) override {
    const auto load = [](const Scheduler& rank) {
      return detail::RankOrder::Load{rank.queued_tokens(), rank.requests()};
    };
    const std::size_t quick = choice.least_loaded(load);
    EXPECT_EQ(quick, choice.cheapest(load));
    *choices_ += choice.order != nullptr ? 1 : 0;
    return quick;
  }

 private:
  int* choices_;
};

TEST(LargePools, FindTheRankThatAScanWould) {
  for (const char* setting :
       {"deployment.replicas=21", "deployment.pp=2", "deployment.max_kv_tokens=3000",
        R"(deployment.prefill={"replicas": 18, "tp": 2})",
        R"(workload.clients={"cancel_share": 0.3, "first_token_timeout_s": 0.1, "retries": 1})",
        R"(faults.events=[{"kind": "gpu", "gpu": 3, "at_s": 1, "duration_s": 1}])"}) {
    SCOPED_TRACE(setting);
    const Scenario scenario = parse_scenario(
        R"({"model": "qwen3-30b-a3b", "cluster": {"node": "hgx-h100", "nodes": 12},
            "deployment": {"replicas": 20, "tp": 2},
            "workload": {"rate_per_s": 400, "requests": 2000, "input_tokens": {"uniform": [1, 1500]},
                         "output_tokens": {"uniform": [1, 200]}}})",
        {setting});
    int choices = 0;
    simulate(scenario, Policies{.balancing = [&] { return std::make_unique<BothWays>(choices); }});
    EXPECT_GE(choices, 2000);
  }
}

}  // namespace
}  // namespace moesim
