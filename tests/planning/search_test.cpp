// What `plan` chooses among, and how sure it is.
#include <gmock/gmock.h>

#include "planning/assurance.hpp"
#include "planning/cheapest.hpp"
#include "planning/search/load_curve.hpp"
#include "planning/search/offers.hpp"
#include "planning/search/speed_beliefs.hpp"
#include "sim/evidence/uncertainty.hpp"
#include "sim/intervals.hpp"
#include "sim/simulate.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Replicas of one GPU, on nodes of one GPU, so that a node less is a replica less.
Scenario one_gpu_nodes(const std::vector<std::string>& settings = {}) {
  return parse_scenario(R"({"model": "llama-3.1-8b", "cluster": {"node": "hgx-h100"},
    "deployment": {"engine": "vllm", "weight_dtype": "bf16", "kv_dtype": "bf16", "max_batch_tokens": 4096},
    "workload": {"rate_per_s": 60, "input_tokens": 2000, "output_tokens": 8}, "slo": {"ttft_p95_ms": 500},
    "planning": {"max_gpus": 16, "fabrics": ["ib-ndr"], "seeds": 2, "split_prefill": false,
                 "nodes": [{"base": "hgx-h100", "gpus": 1, "price": 30000}]}})",
                        settings);
}

Cheapest plan_for(const std::vector<std::string>& settings = {}) {
  return find_cheapest(one_gpu_nodes(settings), Thoroughness::kPruned);
}

Scenario winner_of(const Cheapest& cheapest) { return cheapest.by_node.at(0).scenario; }

Scenario with_a_node_less(Scenario scenario) {
  --scenario.cluster.nodes;
  --scenario.deployment.pool.replicas;
  return scenario;
}

TEST(Optimum, NoNodeCanBeSparedInALongRun) {
  Scenario winner = winner_of(plan_for({"planning.confidence=0.5"}));
  ASSERT_EQ(winner.deployment.pool.replicas, winner.cluster.nodes);
  winner.workload.requests = 40'000;
  EXPECT_TRUE(simulate(winner).slo.met);
  EXPECT_FALSE(simulate(with_a_node_less(winner)).slo.met);
}

TEST(Confidence, NineInTenPutsTheIntervalWithinTheLimit) {
  const Cheapest even = plan_for({"planning.confidence=0.5"});
  const Cheapest sure = plan_for({"planning.confidence=0.9"});
  const auto worst_ttft_ms = [](const Cheapest& of) {
    Result result = simulate(winner_of(of));
    add_intervals(result);
    return result.intervals.at("steady_state.latency_ms.ttft.p95").high;
  };
  EXPECT_GT(worst_ttft_ms(even), 500);
  EXPECT_LE(worst_ttft_ms(sure), 500);
  EXPECT_TRUE(sure.by_node[0].safe);
  // What the less sure search says that certainty costs is what asking for it buys.
  const auto surer = std::ranges::find(even.surer, 0.9, &Contender::confidence);
  ASSERT_NE(surer, even.surer.end());
  EXPECT_NEAR(surer->scenario.cluster.nodes, winner_of(sure).cluster.nodes, 1);
  EXPECT_GT(surer->cost.tco_usd, even.by_node[0].cost.tco_usd);
}

TEST(Confidence, IsGivenUpOnlyIfItWasNotAskedFor) {
  const double alone_ms =
      simulate(one_gpu_nodes({"workload.requests=1", "deployment.tp=1"})).latency_ms.tpot.mean;
  std::vector<std::string> tight{"planning.max_gpus=1", "workload.rate_per_s=0.01",
                                 "slo.tpot_p50_ms=" + std::to_string(1.03 * alone_ms)};
  const Cheapest usual = plan_for(tight);
  EXPECT_TRUE(usual.best);
  EXPECT_EQ(usual.confidence, 0.5);
  EXPECT_THAT(usual.warnings, testing::Contains(HasSubstr("taken at its word")));
  tight.emplace_back("planning.confidence=0.8");
  const Cheapest asked = plan_for(tight);
  EXPECT_FALSE(asked.best);
  EXPECT_NEAR(asked.missed.at(0).limit, 1.03 * alone_ms, 1e-3);
}

TEST(Confidence, ScatterAndTheStepsErrorAddInSquares) {
  const detail::Handicap worse = detail::Doubts{0.3, 0.4, 0}.at(detail::deviations_for(0.8413447));
  EXPECT_NEAR(worse.slowdown, std::exp(0.3), 1e-6);
  EXPECT_NEAR(worse.slowdown * worse.ttft, std::exp(0.5), 1e-6);
  EXPECT_NEAR(worse.token, 1, 1e-12);
}

TEST(Confidence, ATwinMayTurnOutCheaperButNotATenTimesDearerOne) {
  const auto chance_against = [](const std::string& price) {
    return plan_for(
               {R"(planning.nodes=[{"base": "hgx-h100", "gpus": 1, "price": 30000}, {"base": "hgx-h100", "name": "twin", "gpus": 1, "price": )" +
                    price + "}]",
                "planning.mixed_gpus=false"})
        .chance_cheapest.value_or(0);
  };
  // It wins half of the draws in which they need different numbers of nodes, and all the rest.
  EXPECT_THAT(chance_against("30001"), testing::AllOf(testing::Gt(0.5), testing::Lt(0.95)));
  EXPECT_GT(chance_against("300000"), 0.99);
}

TEST(Confidence, CountsTheDoubtInADropRate) {
  const Scenario scenario =
      resolve(one_gpu_nodes({"model=olmoe-1b-7b", "capacity.factor=1.25", "slo.drop_rate=0.012"}));
  const Scenario tested = detail::put_to_the_test(scenario, 0.9);
  EXPECT_NEAR(tested.slo.limits.at("drop_rate"), 0.01, 1e-6);
  EXPECT_GT(tested.routing.load_cv, scenario.routing.load_cv);
}

TEST(Confidence, KnowsWhichLayoutsWereNeverMeasured) {
  const auto unmeasured = [](const std::string& node, const std::string& layout) {
    return detail::layout_is_unmeasured(
        resolve(parse_scenario(R"({"model": "deepseek-r1", "workload": {}})",
                               {"cluster.node=" + node, "deployment=" + layout})));
  };
  EXPECT_TRUE(unmeasured("mi355x", R"({"dp": 8, "all_to_all": "mori"})"));
  EXPECT_FALSE(unmeasured("mi355x", R"({"tp": 8})"));
  EXPECT_FALSE(unmeasured("hgx-b200", R"({"dp": 8})"));
}

TEST(Spares, CarryThePeakWithAHostDown) {
  const Scenario bare = winner_of(plan_for());
  const Cheapest spared = plan_for({"planning.survive_node_failure=true"});
  EXPECT_EQ(winner_of(spared).cluster.nodes, bare.cluster.nodes + 1);
  EXPECT_TRUE(simulate(with_a_node_less(winner_of(spared))).slo.met);
  EXPECT_FALSE(spared.best.value_or(Assessment{}).at_demand.value_or(DemandCost{}).grown);
  // One node would do, so a second is all spare.
  EXPECT_EQ(winner_of(plan_for({"planning.survive_node_failure=true", "workload.rate_per_s=1",
                                R"(planning.nodes=["hgx-h100"])"}))
                .cluster.nodes,
            2);
}

TEST(Rounding, IsNamedBesideTheBestWithoutAndOnlyIfItSaves) {
  const std::vector<std::string> open{
      "deployment.weight_dtype=null",
      R"(planning.nodes=[{"base": "hgx-b200", "gpus": 1, "price": 45000}])"};
  const Cheapest heavy = plan_for({open[0], open[1], "workload.rate_per_s=240"});
  EXPECT_THAT(heavy.roundings, ElementsAre(HasSubstr("not 16-bit bf16")));
  const Contender unrounded = heavy.unrounded.value_or(Contender{});
  EXPECT_EQ(unrounded.scenario.deployment.weight_dtype, Dtype::kBf16);
  EXPECT_GT(unrounded.cost.tco_usd, heavy.by_node.at(0).cost.tco_usd);

  const Cheapest light = plan_for({open[0], open[1], "workload.rate_per_s=1"});
  EXPECT_THAT(light.roundings, testing::IsEmpty());
  EXPECT_FALSE(light.unrounded);
}

TEST(MixedGpus, DecodeWhereMemoryIsAndPrefillWhereArithmeticIs) {
  // Either would need three GPUs for the work of the other.
  const Cheapest found = plan_for(
      {"planning.split_prefill=true", "planning.max_gpus=4", "workload.rate_per_s=4",
       "workload.output_tokens=40", "slo.tpot_p95_ms=14", "slo.ttft_p95_ms=1000",
       R"(planning.nodes=[{"base": "hgx-h100", "name": "reader", "gpus": 1, "price": 30000, "gpu": {"base": "h100", "name": "reader", "bf16_tflops": 150}},
                          {"base": "hgx-h100", "name": "adder", "gpus": 1, "price": 30000, "gpu": {"base": "h100", "name": "adder", "memory_gb_per_s": 1000}}])"});
  const Scenario winner = winner_of(found);
  EXPECT_EQ(winner.name, "1 x reader + 1 x adder");
  EXPECT_EQ(found.by_node[0].cost.items_usd.servers, 60'000);
  EXPECT_TRUE(simulate(parse_scenario(to_json_text(winner))).slo.met);
}

TEST(Offers, EnginesAreOpenOnlyIfNoneIsNamed) {
  using enum Engine;
  EXPECT_THAT(detail::engines_on_offer(one_gpu_nodes()), ElementsAre(kVllm));
  const std::string open = "deployment.engine=null";
  EXPECT_THAT(detail::engines_on_offer(one_gpu_nodes({open})),
              ElementsAre(kVllm, kSglang, kTrtllm));
  EXPECT_THAT(detail::engines_on_offer(one_gpu_nodes({open, "cluster.node=mi355x"})),
              ElementsAre(kVllm, kSglang, kAtom));
  const std::string version = R"(deployment.engine_version="0.11")";
  EXPECT_THAT(detail::engines_on_offer(one_gpu_nodes({open, version})), ElementsAre(kVllm));
  EXPECT_THAT(input_error([&] {
                plan_for({version, R"(planning.engines=["sglang"])"});
              }),
              HasSubstr("planning.engines"));
  const Scenario winner =
      winner_of(plan_for({R"(planning.engines=["sglang"])", "workload.rate_per_s=1"}));
  EXPECT_EQ(winner.deployment.engine, kSglang);
  EXPECT_EQ(winner.deployment.batching, Batching::kPrefillFirst);
}

TEST(Offers, DraftsYieldTheirAcceptanceLengths) {
  const std::string r1 = "model=deepseek-r1";
  const auto rates = [](const std::vector<std::string>& settings) {
    std::vector<double> all;
    for (const auto& drafts : detail::drafts_on_offer(one_gpu_nodes(settings)))
      all.push_back(drafts ? drafts->acceptance_rate : -1);
    return all;
  };
  // 1 + a = 1.5, and 1 + a + a^2 = 1.96.
  EXPECT_THAT(rates({r1, "planning.acceptance_lengths=[1.5, 1.96]"}), ElementsAre(-1, 0.5, 0.6));
  EXPECT_THAT(rates({r1}), ElementsAre(-1, 0.82, testing::_, testing::_));
  EXPECT_THAT(rates({}), ElementsAre(-1));
  EXPECT_THAT(rates({r1, "deployment.speculative.acceptance_rate=0.3"}), ElementsAre(0.3));
  EXPECT_THAT(input_error([&] { rates({"planning.draft_tokens=[1]"}); }),
              HasSubstr("no MTP layers"));
  EXPECT_THAT(input_error([&] {
                rates({r1, "planning.draft_tokens=[4]"});
              }),
              HasSubstr("no length for 4"));
  EXPECT_THAT(input_error([&] {
                rates({r1, "planning.acceptance_lengths=[2.5]"});
              }),
              HasSubstr("at most 2"));
}

TEST(Estimating, FasterStepsCarryMoreAndWaitLess) {
  // Pressure is the rate over 10, up to a rate of 20. With steps s times as fast it is rate / (10
  // s^2).
  detail::LoadCurve curve;
  for (int rate = 1; rate <= 20; ++rate)
    curve.points.push_back({1.0 * rate, 2.0 * rate, 5, rate / 10.0, 0});
  EXPECT_NEAR(curve.speed_for({10}), 1, 1e-9);
  EXPECT_NEAR(curve.speed_for({22.5}), 1.5, 1e-9);
  EXPECT_NEAR(curve.speed_for({10}, 0.25), 2, 1e-9);
  EXPECT_NEAR(curve.speed_for({100}), 5, 1e-9);  // saturation binds first
  EXPECT_NEAR(curve.speed_for({30, true}), 1.5, 1e-9);
}

TEST(Estimating, ATrialTeachesMostAboutItsLike) {
  detail::SpeedBeliefs beliefs;
  const ReplicaDesign tried{{8, 1, 8}, {}, 2048, 0, Phase::kPrefill};
  const ReplicaDesign similar{{8, 1, 8}, {}, 4096, 0, Phase::kPrefill};
  const ReplicaDesign unlike{{4, 1, 1}, {}, 4096, 0, Phase::kDecode};
  const auto prior = [](const ReplicaDesign& of) { return detail::SpeedBeliefs().about({}, of); };
  // Noise as large as the prior's deviation moves the mean half way, and halves the variance.
  beliefs.observe(prior(tried), prior(tried).mean + 1, std::sqrt(prior(tried).variance));
  const auto shift = [&](const ReplicaDesign& of) {
    return beliefs.about({}, of).mean - prior(of).mean;
  };
  EXPECT_NEAR(shift(tried), 0.5, 1e-12);
  EXPECT_NEAR(beliefs.about({}, tried).variance, prior(tried).variance / 2, 1e-12);
  EXPECT_GT(shift(similar), 0.4);
  EXPECT_THAT(shift(unlike), testing::AllOf(testing::Gt(0), testing::Lt(0.2)));
}

}  // namespace
}  // namespace moesim
