#include <fmt/format.h>

#include <cmath>

#include "models/sizes.hpp"
#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

// 128 experts, top-2, and steps of exactly `tokens` tokens that choose evenly.
Result even_steps(int tokens, int steps, const std::string& changes) {
  return simulate(
      toy({fmt::format(R"("model": {{"experts": {{"count": 128}}}}, "routing": "uniform",
      "deployment": {{"max_batch_tokens": {0}}},
      "workload": {{"requests": {1}, "input_tokens": {0}, "output_tokens": 1}})",
                       tokens, steps),
           changes}));
}

class BothFidelities : public testing::TestWithParam<const char*> {
 protected:
  static std::string with(std::string_view changes = {}) {
    return fmt::format(R"("fidelity": "{}"{}{})", GetParam(), changes.empty() ? "" : ", ", changes);
  }
};
INSTANTIATE_TEST_SUITE_P(Routing, BothFidelities, testing::Values("exact", "fast"));

TEST_P(BothFidelities, ExpertsTouchedFollowTheClosedForm) {
  for (const int tokens : {1, 8, 64, 512}) {
    const double expected = 128 * (1 - std::pow(1 - 2.0 / 128, tokens));
    EXPECT_NEAR(even_steps(tokens, 500, with()).routing.experts_touched_mean, expected,
                0.02 * expected);
  }
}

// An expert's load is Binomial(2048, 1/64) and its capacity 42, so 0.332% is over it.
TEST_P(BothFidelities, DropsAreTheBinomialTail) {
  const Result result =
      even_steps(2048, 400, with(R"("capacity": {"factor": 1.3, "overflow": "drop"})"));
  EXPECT_EQ(result.routing.assignments, 2048 * 400 * 2 * 2);
  EXPECT_NEAR(result.routing.drop_rate, 0.00332, 0.0002);
  EXPECT_EQ(result.routing.rerouted, 0);
}

// 70 tokens ask for 140 places; 1.42 rounds to 1 for each of 128 experts, or up to 2.
TEST_P(BothFidelities, PerfectReroutingStillDropsWhatRoundingCutOff) {
  const Result nearest =
      even_steps(70, 50, with(R"("capacity": {"factor": 1.3, "attempts": "all"})"));
  EXPECT_NEAR(nearest.routing.drop_rate, 12.0 / 140, 1e-3);
  EXPECT_GT(nearest.routing.rerouted, 0);
  EXPECT_EQ(even_steps(70, 50,
                       with(R"("capacity": {"factor": 1.3, "attempts": "all", "rounding": "up"})"))
                .routing.dropped,
            0);
}

TEST_P(BothFidelities, ExpertsThatShareAGpusCapacityCannotOverflowIt) {
  EXPECT_EQ(
      even_steps(2048, 4, with(R"("capacity": {"factor": 1, "overflow": "drop", "scope": "gpu"})"))
          .routing.dropped,
      0);
}

TEST_P(BothFidelities, AFixedCapacityServesOnlyItsPlacesAndTheLowestGatesLoseLeast) {
  const auto lose = [](std::string_view loser) {
    return even_steps(2048, 10,
                      with(fmt::format(R"("capacity": {{"fixed": 8, "overflow": "drop",
        "loser": "{}"}})",
                                       loser)))
        .routing;
  };
  const RoutingResult random = lose("random");
  EXPECT_NEAR(random.drop_rate, 1 - 8.0 * 128 / 4096, 1e-4);
  EXPECT_NEAR(random.gate_weight_lost, 0.75, 0.01);
  EXPECT_NEAR(random.token_drop_rate, 1 - 0.25 * 0.25, 0.01);
  EXPECT_NEAR(1.0 * random.tokens_unserved / (2048 * 10 * 2), 0.75 * 0.75, 0.01);
  EXPECT_LT(lose("lowest_gate").gate_weight_lost, 0.68);
}

TEST_P(BothFidelities, ATokenActivatesFarLessThanAStep) {
  const Result result = even_steps(2048, 4, with());
  const ParameterCounts counts = count_parameters(result.scenario.model);
  EXPECT_NEAR(result.activation_rate.mean, 1.0 * counts.active / counts.total, 1e-9);
  EXPECT_NEAR(result.step_activation_rate.mean, 1, 1e-3);
}

TEST_P(BothFidelities, SoftSelectionAddsAnExpertWithItsProbability) {
  const auto extra = [](double margin) {
    const Result result = even_steps(1000, 50,
                                     with(fmt::format(R"("routing": {{"soft_selection":
        {{"margin": {}, "probability": 0.3}}}})",
                                                      margin)));
    EXPECT_EQ(result.routing.dropped, 0);
    return static_cast<double>(result.counters.soft_selections) / (1000 * 50 * 2);
  };
  EXPECT_NEAR(extra(1000), 0.3, 0.01);
  EXPECT_EQ(extra(0), 0);
}

// Of 4 experts, a token takes 4 for a quarter of the steps, 3 for half and 2 for the rest.
TEST_P(BothFidelities, ProgressiveSparsityLowersKInALine) {
  const Result result = simulate(toy({with(R"("model": {"experts": {"count": 4}},
      "routing": {"progressive_sparsity_steps": 5000},
      "workload": {"requests": 1, "input_tokens": 1, "output_tokens": 6000})")}));
  EXPECT_NEAR(result.routing.assignments, 2 * (5000 * 3 + 1000 * 2), 8);
}

double load_cv_with(const std::string& fidelity, std::string_view routing) {
  return simulate(
             toy({fidelity,
                  R"("routing": {"load_cv": 0.4, "stickiness": 0, "reuse": 0, "layer_spread": 0},
      "workload": {"requests": 500, "input_tokens": 1, "output_tokens": 100})",
                  fmt::format(R"("routing": {{{}}})", routing)}))
      .routing.load_cv;
}

TEST_P(BothFidelities, TemperatureMovesChoicesOnlyThroughNoise) {
  const double plain = load_cv_with(with(), "");
  EXPECT_NEAR(plain, 0.4, 0.02);
  EXPECT_EQ(load_cv_with(with(), R"("temperature": 3)"), plain);
  // Scatters of 1 and 3 add to the root of 10, which is how much less popularity counts.
  EXPECT_NEAR(load_cv_with(with(), R"("temperature": 3, "noise": 1)"), plain / std::sqrt(10), 0.02);
}

TEST_P(BothFidelities, NarrowingScalesTheSkewAlongTheReply) {
  EXPECT_NEAR(load_cv_with(with(), R"("narrowing": {"tokens": 1000000, "start": 0.5, "end": 2})"),
              0.2, 0.02);
  EXPECT_GT(load_cv_with(with(), R"("narrowing": {"tokens": 8, "start": 0.5, "end": 2})"), 0.65);
}

TEST_P(BothFidelities, HealthIsOneWhenEvenAndWorseWhenSkewed) {
  const RoutingResult even = even_steps(2048, 20, with()).routing;
  EXPECT_NEAR(even.health.balance_hard, 1, 0.1);
  EXPECT_EQ(even.health_verdict, "stable");
  const RoutingResult skewed =
      even_steps(2048, 20, with(R"("routing": {"source": "synthetic", "load_cv": 1.2})")).routing;
  EXPECT_GT(skewed.health.balance_hard, 1.5);
  EXPECT_EQ(skewed.health_verdict, "overloaded");
}

// Experts 0 to 3 get 10 times the load of the other 12: 40 of 52 shares.
std::string four_hot_experts(const ScratchFolder& folder) {
  const std::string layer = "[1000,1000,1000,1000,100,100,100,100,100,100,100,100,100,100,100,100]";
  return fmt::format(
      R"("routing": {{"source": "counts", "file": "{}", "stickiness": 0}},
      "deployment": {{"tp": 4, "ep": 4, "max_batch_tokens": 1024}},
      "workload": {{"requests": 100, "input_tokens": 1024, "output_tokens": 1}})",
      folder.write("counts.json", fmt::format(R"({{"logical_count": [{0}, {0}]}})", layer))
          .string());
}

TEST_P(BothFidelities, PlacementDecidesTheSlowestRank) {
  const ScratchFolder folder;
  const Result contiguous = simulate(toy({with(four_hot_experts(folder))}));
  EXPECT_NEAR(contiguous.routing.gpu_imbalance, 40.0 / 13, 0.05);
  for (const char* policy : {R"("placement": "round_robin")", R"("placement": "balanced")"}) {
    const Result spread = simulate(toy({with(four_hot_experts(folder)), policy}));
    EXPECT_NEAR(spread.routing.gpu_imbalance, 1, 0.03);
    EXPECT_LT(spread.step_time.straggling, contiguous.step_time.straggling / 2);
  }
}

// Three of the four hot experts of each layer must leave rank 0, and three others take their slots.
TEST_P(BothFidelities, RebalancingEvensTheRanksAndPaysForTheMoves) {
  const ScratchFolder folder;
  const Result result = simulate(toy(
      {with(four_hot_experts(folder)), R"("placement": {"rebalance": {"interval_steps": 60}})"}));
  EXPECT_EQ(result.counters.rebalances, 1);
  EXPECT_NEAR(result.routing.gpu_imbalance, 0.6 * 40 / 13 + 0.4, 0.05);
  EXPECT_GE(result.counters.rebalanced_gb, 2 * 6 * kToyExpertBytes / 1e9);
  EXPECT_GT(result.step_time.loading * 100, Seconds{2 * 3 * kToyExpertBytes / 450e9});
}

// Two requests go to the first two of three replicas. One's domain only uses the experts of rank 0,
// and the other's those of rank 1, so each has twice the average load on one rank.
TEST(RankLoad, BelongsToOneReplica) {
  const ScratchFolder folder;
  const auto counts = [&](const char* name, const std::string& row) {
    return folder.write(name, fmt::format(R"({{"logical_count": [[{0}], [{0}]]}})", row)).string();
  };
  const std::string domains = fmt::format(
      R"("routing": {{"source": "counts", "file": "{0}", "stickiness": 0, "domains": [{{"name": "low", "file": "{0}"}}, {{"name": "high", "file": "{1}"}}]}})",
      counts("low.json", "1, 1, 1, 1, 0, 0, 0, 0"), counts("high.json", "0, 0, 0, 0, 1, 1, 1, 1"));
  for (const Fidelity fidelity : {Fidelity::kFast, Fidelity::kExact}) {
    Scenario scenario = toy({domains, R"("seed": 2, "model": {"experts": {"count": 8}},
        "deployment": {"tp": 2, "ep": 2, "replicas": 3, "load_balancer": "round_robin"},
        "workload": {"concurrency": 2, "requests": 2, "input_tokens": 100, "output_tokens": 10,
                     "classes": [{"domain": "low"}, {"domain": "high"}]})"});
    scenario.fidelity = fidelity;
    const Watched run(scenario);
    ASSERT_NE(run.requests[0].request.domain, run.requests[1].request.domain);
    for (const int replica : {0, 1}) {
      std::vector<double> expected(2);
      expected[run.requests[replica].request.domain] = 2;
      EXPECT_THAT(run.result.replicas[replica].rank_load,
                  testing::Pointwise(testing::DoubleNear(0.02), expected));
    }
    EXPECT_THAT(run.result.replicas[2].rank_load, testing::ElementsAre(0, 0));
  }
}

}  // namespace
}  // namespace moesim
