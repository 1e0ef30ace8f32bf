#include "sim/evidence/evidence.hpp"

#include <fmt/format.h>

#include <numeric>

#include "sim/evidence/uncertainty.hpp"
#include "sim/intervals.hpp"
#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

namespace term = detail::term;

Scenario real_model(std::string_view model, const std::vector<std::string>& settings = {}) {
  return resolve(parse_scenario(fmt::format(R"({{"model": "{}", "cluster": {{"node": "hgx-h200"}},
      "deployment": {{"tp": 8, "engine": "sglang"}},
      "workload": {{"concurrency": 8, "requests": 8, "input_tokens": 500, "output_tokens": 50}}}})",
                                            model),
                                settings));
}

// One group, which covers every pool.
Scenario with_factor(Scenario scenario, std::size_t index, double factor) {
  detail::Evidence evidence{.groups = {{}}};
  evidence.groups[0].effects[index] = std::log(factor);
  scenario.deployment.own_evidence = std::make_shared<const detail::Evidence>(evidence);
  return scenario;
}

double steps_s(const Result& result) { return in_seconds(result.step_time.total()) * result.steps; }

TEST(Evidence, TheTermsAddUpToTheStepsAndEachFactorMovesOnlyItsOwn) {
  // With neither the host nor launches in the lead, no term hides behind another.
  const Scenario scenario = real_model(
      "deepseek-v2-lite",
      {"deployment.ep=8", "deployment.overlap_scheduling=false", "deployment.speculative.tokens=2",
       "deployment.profile.engine_costs.piece_launches=0",
       "deployment.profile.engine_costs.eager_kernel_us=0", "deployment.profile.base=h200-sglang"});
  const Result plain = simulate_as_given(with_factor(scenario, 0, 1));
  const detail::StepTerms& terms = plain.detail.terms[0].steps;
  EXPECT_NEAR(std::reduce(terms.begin(), terms.end()) / steps_s(plain), 1, 1e-9);
  for (const term::Index index :
       {term::kSmallKernels, term::kExpertFloor, term::kSharedExpert, term::kExpertWeights,
        term::kImbalance, term::kLinkLatency, term::kSampling, term::kDrafting, term::kHost}) {
    ASSERT_GT(terms[index], 0) << detail::kTermLabels[index].name;
    const Result doubled = simulate_as_given(with_factor(scenario, index, 2));
    // Slower steps also gather the first prompts differently.
    EXPECT_NEAR(steps_s(doubled) / (steps_s(plain) + terms[index]), 1, 0.06)
        << detail::kTermLabels[index].name;
    EXPECT_NEAR(doubled.detail.terms[0].steps[index] / terms[index], 2, 0.2)
        << detail::kTermLabels[index].name;
  }
}

TEST(Evidence, TheThreeLayersAddUpAndEachCanBeSwitchedOff) {
  const Result all = simulate_as_given(real_model("deepseek-v3"));
  const EvidenceResult& layers = all.evidence;
  EXPECT_NEAR(layers.physics_ms + layers.corrections_ms + layers.serving_ms,
              in_ms(all.step_time.total()), 1e-9);
  EXPECT_NE(layers.corrections_ms, 0);
  EXPECT_NE(layers.serving_ms, 0);
  const Result bare = simulate_as_given(
      real_model("deepseek-v3", {"deployment.evidence=none", "deployment.profile.base=h200-sglang",
                                 "deployment.profile.engine_costs.kernel_corrections=false"}));
  EXPECT_NEAR(bare.evidence.corrections_ms, 0, 1e-9);
  EXPECT_NEAR(bare.evidence.serving_ms, 0, 1e-9);
  EXPECT_NEAR(in_ms(bare.step_time.total()) / layers.physics_ms, 1, 0.1);
}

detail::TermValues factors_of(const Scenario& scenario) {
  return detail::term_factors(scenario, scenario.deployment.pool);
}

TEST(Evidence, WithoutItsModelsEffectsAModelIsLikeOneThatNobodyMeasured) {
  const Scenario unknown = real_model("deepseek-v3", {"model.family=unheard_of"});
  EXPECT_EQ(factors_of(real_model("deepseek-v3", {"deployment.evidence=general"})),
            factors_of(unknown));
  EXPECT_NE(factors_of(real_model("deepseek-v3")), factors_of(unknown));
}

TEST(Evidence, NoEffectBelongsToASeriesOrAFamilyOfRuns) {
  ASSERT_FALSE(detail::published_evidence().groups.empty());
  for (const detail::EvidenceGroup& group : detail::published_evidence().groups) {
    EXPECT_EQ(detail::trait_value(group.traits, "series"), "");
    EXPECT_EQ(detail::trait_value(group.traits, "family"), "");
  }
}

TEST(Evidence, ACostThatAScenarioSetsIsNotAdjusted) {
  const auto set =
      factors_of(real_model("deepseek-v3", {"deployment.profile.base=h200-sglang",
                                            "deployment.profile.engine_costs.small_kernel_us=5"}));
  const auto usual = factors_of(real_model("deepseek-v3"));
  EXPECT_NE(usual[term::kSmallKernels], 1);
  EXPECT_EQ(set[term::kSmallKernels], 1);
  EXPECT_EQ(set[term::kLaunches], usual[term::kLaunches]);
}

TEST(Evidence, AReleaseNewerThanTheRunsHasTheNewestTimesAndMoreDoubt) {
  const Scenario today = real_model("deepseek-v3");
  const Scenario later = real_model("deepseek-v3", {"deployment.engine_date=2028-06"});
  EXPECT_EQ(factors_of(later), factors_of(today));
  EXPECT_GT(detail::step_doubt(later).error, detail::step_doubt(today).error);
}

TEST(Intervals, WidenWithAllThatIsUnknown) {
  const auto error = [](const std::vector<std::string>& settings) {
    return detail::step_doubt(real_model("deepseek-v3", settings)).error;
  };
  const double known = error({});
  EXPECT_GT(error({"model.family=unheard_of", "routing.load_cv=0.5"}), known);
  EXPECT_GT(error({"cluster.node.gpu.name=unheard_of"}), known);
  EXPECT_GT(error({"cluster.nodes=2", "deployment.prefill.tp=8"}), known);
  EXPECT_GT(error({"deployment.weight_dtype=int8"}), known);  // its kernels are borrowed
  EXPECT_GT(error({fmt::format("routing.load_cv={}", typical_load_cv(256, 8))}), known);
  EXPECT_THAT(detail::step_doubt(real_model("deepseek-v3")).nearest,
              testing::HasSubstr("published runs of this model's family on sglang and hopper"));
}

// Steps of a second, which a real system has within a fifth in four cases of five.
Result ticking_with_intervals(const Changes& changes) {
  Changes all{kMetronome};
  all.insert(all.end(), changes.begin(), changes.end());
  Scenario scenario = toy(all);
  const double deviation = std::log(1.2) / detail::kEightyPercent;
  scenario.deployment.own_evidence = std::make_shared<const detail::Evidence>(
      detail::Evidence{.sources = {{"deployment", deviation * deviation}}});
  Result result = simulate_as_given(scenario);
  add_intervals(result);
  return result;
}

TEST(Intervals, OfAClosedLoopScaleWithItsSteps) {
  const Result result = ticking_with_intervals(
      {R"("workload": {"concurrency": 1, "requests": 3, "output_tokens": 5})"});
  const Interval tpot = result.intervals.at("latency_ms.tpot.mean");
  EXPECT_NEAR(tpot.low, 1000 / 1.2, 10);
  EXPECT_NEAR(tpot.high, 1000 * 1.2, 10);
  EXPECT_NEAR(result.intervals.at("throughput.output_tokens_per_s").low, 1 / 1.2, kTick);
  EXPECT_EQ(result.intervals.at("routing.drop_rate").high, 0);
  EXPECT_FALSE(result.evidence.cliff);
}

// One request a step, and one every 1.1 s. With steps of 1.2 s, request n waits 0.1 n s.
TEST(Intervals, AtACliffPassThroughTheQueue) {
  const ScratchFolder folder;
  const auto every = [&](double gap_s) {
    std::vector<Arrival> arrivals(401);
    for (int n = 0; n < std::ssize(arrivals); ++n) arrivals[n].at_s = n * gap_s;
    return ticking_with_intervals(
        {R"("deployment": {"max_batch_requests": 1})", script(folder, arrivals)});
  };
  const Result near = every(1.1);
  EXPECT_NEAR(near.latency_ms.ttft.p95, 1000, 10);
  EXPECT_NEAR(near.intervals.at("latency_ms.ttft.p95").low, 1000 / 1.2, 10);
  EXPECT_NEAR(near.intervals.at("latency_ms.ttft.p95").high, 1200 + 100 * 380, 500);
  EXPECT_TRUE(near.evidence.cliff);
  const Result far = every(2);
  EXPECT_NEAR(far.intervals.at("latency_ms.ttft.p95").high, 1200, 10);
  EXPECT_FALSE(far.evidence.cliff);
}

// The sessions overload it only in the long run, so the part that is repeated keeps up.
TEST(Intervals, OfAnOverloadThatComesLateStillReachAbove) {
  Result result =
      simulate(load_scenario(source_path("scenarios/agents/gpus-or-memory.json"),
                             {"planning=null", "cluster.nodes=1", "deployment.tp=4",
                              "deployment.replicas=2", "deployment.load_balancer=least_loaded",
                              "workload.rate_per_s=0.06", "workload.duration_s=3600"}));
  add_intervals(result);
  ASSERT_TRUE(result.overloaded);
  EXPECT_GT(result.intervals.at("latency_ms.e2e.p95").high, 1.1 * result.latency_ms.e2e.p95);
}

TEST(Intervals, OfDropsAreWideWhereRoutingIsGuessed) {
  const auto run = [](const std::string& routing) {
    Result result =
        simulate_as_given(toy({routing, R"("capacity": {"factor": 1.3, "overflow": "drop"},
        "workload": {"concurrency": 256, "requests": 256, "input_tokens": 8, "output_tokens": 50})"}));
    add_intervals(result);
    return result;
  };
  const auto width = [](const Result& result) {
    const Interval ends = result.intervals.at("routing.drop_rate");
    EXPECT_LT(ends.low, result.routing.drop_rate);
    EXPECT_GT(ends.high, result.routing.drop_rate);
    return ends.high / ends.low;
  };
  const Result guessed = run("");
  const Result given = run(R"("routing": {"load_cv": 0.26})");
  EXPECT_GT(width(guessed), 1.3 * width(given));
  EXPECT_THAT(guessed.warnings, testing::Contains(testing::HasSubstr("was not recorded")));
  EXPECT_THAT(given.warnings,
              testing::Not(testing::Contains(testing::HasSubstr("was not recorded"))));
}

}  // namespace
}  // namespace moesim
