#include "planning/compare.hpp"

#include <gmock/gmock.h>

#include "planning/highest_load.hpp"
#include "sim/simulate.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

using testing::Contains;
using testing::HasSubstr;

// A server that takes one request at a time, so that queueing theory has its answer.
Scenario serial_plan(const std::vector<std::string>& settings = {}) {
  return parse_scenario(
      R"({"model": "llama-3.1-8b", "cluster": {"node": {"base": "hgx-h100", "gpus": 1, "price": 30000}},
    "deployment": {"tp": 1, "max_batch_requests": 1},
    "workload": {"rate_per_s": 1, "requests": 2000, "input_tokens": 64, "output_tokens": 16},
    "slo": {"e2e_mean_ms": 200}})",
      settings);
}

double alone_ms() { return simulate(serial_plan({"workload.requests=1"})).latency_ms.e2e.mean; }

TEST(Comparing, APlanThatWouldNotStartLosesToADearerOne) {
  const Comparison comparison =
      compare_plans({serial_plan({"name=cheap", "deployment.max_context_tokens=1000000"}),
                     serial_plan({"name=dear", "cluster.node.price=60000"})});
  EXPECT_FALSE(comparison.plans[0].launch.possible);
  EXPECT_EQ(comparison.decision.favourite, 1);
}

TEST(Comparing, TheHighestLoadIsThatOfAnMD1Queue) {
  const Result alone = simulate(serial_plan({"workload.requests=1"}));
  const double service_ms = alone.latency_ms.e2e.mean - alone.latency_ms.queue.mean;
  // The mean wait is rho / (2 (1 - rho)) services: half of one at rho = 0.5.
  Scenario scenario = serial_plan();
  const double limit_ms = scenario.slo.limits["e2e_mean_ms"] = alone_ms() + service_ms / 2;
  const Assessment plan = compare_plans({scenario}).plans[0];
  EXPECT_NEAR(plan.max_load.value * service_ms / 1e3, 0.5, 0.05);
  EXPECT_LE(plan.service.latency_ms.e2e.mean, limit_ms);
  EXPECT_EQ(plan.bottleneck.limit, "e2e_mean_ms");
  EXPECT_NEAR(plan.cost.usd_per_million_output_tokens,
              plan.cost.usd_per_hour / (plan.max_load.value * 16 * 3600 / 1e6), 1e-9);

  // A server that is s times slower has rho = 1 - 1 / (1 + 2 w), where the wait w is in its own
  // services.
  const double slowdown = 1 + plan.profile_error;
  const double wait = (limit_ms / slowdown - alone_ms()) / service_ms;
  EXPECT_NEAR(plan.max_load.low * slowdown * service_ms / 1e3, 1 - 1 / (1 + 2 * wait), 0.07);
  EXPECT_LE(plan.max_load.low, plan.seed_loads.low);
  EXPECT_GE(plan.max_load.high, plan.seed_loads.high);
}

TEST(Comparing, AClosedLoopGivesWholeClients) {
  // Each client more adds one service to the wait.
  Scenario scenario =
      serial_plan({"workload.rate_per_s=null", "workload.concurrency=2", "workload.requests=200"});
  scenario.slo.limits["e2e_mean_ms"] = 5.2 * alone_ms();
  const Comparison comparison = compare_plans({scenario});
  EXPECT_EQ(comparison.demand.unit(), "clients");
  EXPECT_EQ(comparison.plans[0].max_load.value, 5);

  // With no limit, it is as many as run at once: the ninth would wait for 11% of its time, the
  // eleventh for 27%.
  scenario.slo = {};
  scenario.deployment.pool.max_batch_requests = 8;
  EXPECT_NEAR(compare_plans({scenario}).plans[0].max_load.value, 9, 1);
}

TEST(Comparing, AFloorOnThroughputBindsAtTheGivenClients) {
  Scenario scenario = serial_plan({"workload.rate_per_s=null", "workload.concurrency=1",
                                   "workload.requests=200", "deployment.max_batch_requests=8"});
  const double tokens_per_s = 16 / alone_ms() * 1e3;
  scenario.slo.limits["output_tokens_per_s"] = 1.5 * tokens_per_s;
  const Comparison missed = compare_plans({scenario});
  EXPECT_TRUE(missed.plans[0].meets_slo);  // with more clients
  EXPECT_FALSE(missed.decision.favourite);

  scenario.slo.limits["output_tokens_per_s"] = 0.99 * tokens_per_s;
  const Comparison met = compare_plans({scenario});
  EXPECT_TRUE(met.decision.favourite);
  EXPECT_TRUE(met.plans[0].thin_margin(met.demand));
}

TEST(Comparing, ATrialLastsUntilTheSystemHasFilled) {
  const Scenario scenario =
      serial_plan({"deployment.max_batch_requests=1024", "workload.requests=200",
                   "workload.output_tokens=300", "slo=null"});
  Trials trials(survey_demand(scenario), {}, 1);
  const Trial trial = trials.run(scenario, 30);
  ASSERT_TRUE(trial.holds);
  EXPECT_GT(trial.result.duration_s, 5 * trial.result.latency_ms.e2e.mean / 1e3);
  EXPECT_GT(trial.result.requests.arrived, 200);
}

TEST(Comparing, AShortRunAtAHighRateIsNotTakenForOverload) {
  // 200 requests come in 0.2 s, and each GPU gets 31 a second, well within its means.
  const Scenario scenario =
      serial_plan({"cluster.nodes=32", "deployment.replicas=32",
                   "deployment.max_batch_requests=256", "workload.requests=200",
                   "workload.input_tokens=512", "workload.output_tokens=64", "slo=null"});
  Trials trials(survey_demand(scenario), {}, 1);
  EXPECT_TRUE(trials.run(scenario, 1000).holds);
  EXPECT_FALSE(trials.run(scenario, 4000).holds);
}

TEST(Comparing, TheDemandOfATraceOrACycleIsItsRate) {
  const ScratchFolder folder;
  std::string rows = "time_s,input_tokens,output_tokens\n";
  for (int i = 1; i <= 400; ++i) rows += std::to_string(i * 0.5) + ",64,16\n";
  Scenario scenario = serial_plan();
  scenario.workload = {};
  scenario.workload.trace = folder.write("trace.csv", rows);
  scenario.slo.limits["e2e_mean_ms"] = 1.5 * alone_ms();
  const Comparison replayed = compare_plans({scenario});
  EXPECT_NEAR(replayed.demand.mean, 2, 0.01);
  // Evenly spaced requests do not wait until the server is full.
  EXPECT_NEAR(replayed.plans[0].max_load.value * alone_ms() / 1e3, 1.05, 0.12);

  const Comparison cycled =
      compare_plans({serial_plan({"workload.daily_cycle.amplitude=0.5", "workload.requests=300"})});
  EXPECT_EQ(cycled.demand.peak, 1.5);
  const DemandCost priced = cycled.plans[0].at_demand.value_or(DemandCost{});
  EXPECT_EQ(priced.peak.load, 1.5);
  EXPECT_NEAR(priced.cost.usd_per_million_output_tokens,
              priced.cost.usd_per_hour / (1 * 16 * 3600 / 1e6), 1e-6);
}

TEST(Comparing, PlansSeeTheSameTrafficAndAMisfitSaysSo) {
  const std::string brief = "workload.requests=300";
  const Comparison comparison =
      compare_plans({serial_plan({brief}),
                     serial_plan({"seed=7", "workload.rate_per_s=3", "cluster.node.price=60000"}),
                     serial_plan({brief, "model=deepseek-v3", "deployment.tp=null"})});
  EXPECT_EQ(comparison.plans[0].max_load, comparison.plans[1].max_load);
  EXPECT_EQ(comparison.plans[1].name, "plan (2)");
  EXPECT_THAT(comparison.warnings, Contains(HasSubstr("the same traffic")));
  EXPECT_THAT(comparison.plans[2].problem, HasSubstr("does not fit in memory"));
  EXPECT_EQ(comparison.decision.winner(), 0);
  EXPECT_THAT(comparison_json(comparison), HasSubstr(R"("winner": "plan",)"));

  EXPECT_THAT(comparison_json(compare_plans({serial_plan({brief}), serial_plan({brief})})),
              HasSubstr(R"("winner": null)"));
}

TEST(Comparing, WhenNoneMeetsTheSloTheNearestIsNamed) {
  const std::vector<std::string> tight{"workload.requests=200", "slo.tpot_p95_ms=0.5"};
  std::vector<std::string> faster = tight;
  faster.emplace_back("cluster.node.gpu=h200");
  const Comparison comparison = compare_plans({serial_plan(tight), serial_plan(faster)});
  EXPECT_FALSE(comparison.decision.favourite);
  EXPECT_EQ(comparison.decision.nearest, 1);
  ASSERT_EQ(comparison.plans[1].service.missed.size(), 1);
  EXPECT_EQ(comparison.plans[1].service.missed[0].key, "tpot_p95_ms");
}

TEST(Comparing, AFullCacheIsNamedAsTheBottleneck) {
  const Scenario scenario =
      serial_plan({"deployment.max_batch_requests=256", "deployment.memory_fraction=0.25",
                   "workload.input_tokens=1000", "workload.output_tokens=200",
                   "workload.requests=200", R"(slo={"ttft_p95_ms": 1000})"});
  EXPECT_EQ(compare_plans({scenario}).plans[0].bottleneck.resource, "kv_memory");
}

TEST(Comparing, TheLayoutFoundIsAsGoodAsAnyGiven) {
  const std::vector<std::string> four{"cluster.node.gpus=4",       "deployment=null",
                                      "workload.requests=300",     "workload.input_tokens=2000",
                                      "workload.output_tokens=32", R"(slo={"ttft_p95_ms": 120})"};
  const Assessment found = compare_plans({serial_plan(four)}).plans[0];
  EXPECT_TRUE(found.layout_searched);
  Trials trials(survey_demand(serial_plan(four)), {}, 1);
  for (const int tp : {1, 2, 4}) {
    Scenario given = serial_plan(four);
    given.deployment.pool.tp = tp;
    given.deployment.pool.replicas = 4 / tp;
    EXPECT_LE(find_edge(trials, given, 10, 2, kFineLoads).load(),
              found.seed_loads.high * kRoughLoads)
        << tp;
  }
}

}  // namespace
}  // namespace moesim
