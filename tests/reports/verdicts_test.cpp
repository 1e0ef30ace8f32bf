// Real deployments on which a short or a quiet run gives the wrong verdict, as a user reads them.
#include <gmock/gmock.h>

#include "planning/highest_load.hpp"
#include "planning/remedies/remedies.hpp"
#include "reports/run_report.hpp"
#include "reports/wording.hpp"
#include "sim/simulate.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

Scenario long_replies(const std::vector<std::string>& settings) {
  std::vector<std::string> all{"workload.requests=null", "workload.output_tokens=1000",
                               R"(slo={"ttft_p95_ms": 1000})", "slo.e2e_p95_ms=null"};
  all.insert(all.end(), settings.begin(), settings.end());
  return load_scenario(source_path("scenarios/quickstart.json"), all);
}

// Requests that are all there from the start leave no GPU idle, and so give what it can sustain.
TEST(RealVerdicts, LongRepliesOverloadWhateverTheLengthOfTheRun) {
  const double most = simulate(long_replies({"workload.rate_per_s=null", "workload.requests=8000"}))
                          .throughput.requests_per_s;
  for (const char* length : {"workload.requests=null", "workload.requests=500"}) {
    for (const char* rate : {"workload.rate_per_s=25", "workload.rate_per_s=100"}) {
      const Result result = simulate(long_replies({rate, length}));
      EXPECT_THAT(verdict_text(result), StartsWith("OVERLOADED")) << rate << length;
      EXPECT_NEAR(result.lasting().sustained_requests_per_s.value_or(0) / most, 1, 0.08)
          << rate << length;
    }
  }
}

TEST(RealVerdicts, TheHighestLoadOfLongRepliesLasts) {
  const Scenario scenario = long_replies({});
  Trials trials(survey_demand(scenario), {}, 1);
  const double highest = find_edge(trials, scenario, 12, 1.2, kFineLoads).load();
  for (const double factor : {0.95, 1.2}) {
    Scenario longer = reseeded(scenario, 7);
    longer.workload.rate_per_s = factor * highest;
    longer.workload.requests = 60'000;
    EXPECT_EQ(simulate(longer).slo.met, factor < 1) << highest;
  }
}

TEST(RealVerdicts, AShortRunSaysThatItIsShort) {
  EXPECT_THAT(
      verdict_text(simulate(long_replies({"workload.rate_per_s=4", "workload.requests=30"}))),
      AllOf(StartsWith("SLO MET"), HasSubstr("too short to tell, but a longer one agrees")));
  EXPECT_THAT(
      verdict_text(simulate(long_replies({"workload.rate_per_s=null", "workload.concurrency=8",
                                          "workload.requests=16", "slo=null"}))),
      HasSubstr("TOO SHORT"));
}

// The run starts at night, at a fifth of the mean rate.
TEST(RealVerdicts, ADailyCycleIsNotJudgedByItsNight) {
  const Result result =
      simulate(long_replies({"workload.daily_cycle.amplitude=0.8", "workload.requests=1000"}));
  EXPECT_LT(result.latency_ms.ttft.p95, 1000);
  EXPECT_THAT(verdict_text(result),
              AllOf(StartsWith("OVERLOADED"), HasSubstr("daily peak of 18 requests/s")));
}

Scenario sessions(const std::vector<std::string>& settings) {
  return parse_scenario(R"({"model": "qwen3-30b-a3b", "cluster": {"node": "hgx-h100"},
      "deployment": {"replicas": 4, "tp": 1, "kv_dtype": "fp8", "load_balancer": "cache_aware"},
      "workload": {"rate_per_s": 0.1, "input_tokens": 1500, "output_tokens": 20,
                   "conversation": {"turns": 12, "think_time_s": 60}},
      "slo": {"ttft_p95_ms": 400}})",
                        settings);
}

// A session lasts 660 s, with a history of 6 x 1,520 tokens on average. Beyond the rate at which
// those fill the cache, every turn computes its whole history again.
TEST(RealVerdicts, SessionsAreCountedAsSuchAndMustFitInTheCache) {
  Trials trials(survey_demand(sessions({})), {}, 1);
  EXPECT_EQ(trials.demand().unit(), "sessions/s");
  const Result result = simulate(sessions({"workload.rate_per_s=null", "workload.requests=1"}));
  constexpr double kTokenBytes = 48 * 2 * 4 * 128;
  const double filling = 4 * result.memory.kv_capacity_gb * 1e9 / kTokenBytes / (6 * 1520 * 660);
  EXPECT_FALSE(trials.test(sessions({}), 1.1 * filling).holds);
  EXPECT_TRUE(trials.test(sessions({}), 0.5 * filling).holds);
}

Result with_remedies(const Scenario& scenario) {
  Result result = simulate(scenario);
  try_remedies(result);
  return result;
}

TEST(Remedies, ScatteredSessionsAreSentBackToTheirCache) {
  const Scenario scenario =
      sessions({"deployment.load_balancer=least_loaded", "workload.duration_s=3000"});
  const Result result = with_remedies(scenario);
  ASSERT_FALSE(result.remedies.empty());
  const Remedy& best = result.remedies[0];
  EXPECT_THAT(best.settings, ElementsAre("deployment.load_balancer=cache_aware"));
  EXPECT_THAT(best.effect, AllOf(StartsWith("load_balancer cache_aware: TTFT P95 "),
                                 HasSubstr("meets the SLO")));
  EXPECT_EQ(best.after, simulate(sessions({"workload.duration_s=3000"})).latency_ms.ttft.p95);
  EXPECT_THAT(run_text(result),
              AllOf(HasSubstr("Prefix hits"), HasSubstr(best.effect), Not(HasSubstr("kv_dtype"))));
  for (const Remedy& remedy : result.remedies) {
    EXPECT_LT(remedy.after, remedy.before);
    EXPECT_EQ(std::ranges::count(result.remedies, remedy.settings, &Remedy::settings), 1);
  }
}

TEST(Remedies, OneClientBeyondTheLargestGraphIsNamed) {
  const auto clients = [](const char* concurrency) {
    return with_remedies(
        load_scenario(source_path("scenarios/quickstart.json"),
                      {"deployment.engine=sglang", "slo=null", "workload.rate_per_s=null",
                       "workload.requests=null", concurrency}));
  };
  const Result beyond = clients("workload.concurrency=257");
  EXPECT_THAT(run_text(beyond), HasSubstr("graph_max_tokens is 256"));
  ASSERT_FALSE(beyond.remedies.empty());
  EXPECT_THAT(beyond.remedies[0].settings, ElementsAre("deployment.graph_max_tokens=512"));
  EXPECT_THAT(run_text(clients("workload.concurrency=256")), Not(HasSubstr("outgrow")));
}

TEST(KernelWarnings, AreOneLineThatNamesTheLargestPart) {
  const Result result =
      simulate(parse_scenario(R"({"model": "deepseek-v3", "cluster": {"node": "gb200-nvl72"},
      "deployment": {"replicas": 1, "dp": 8}, "workload": {"requests": 64}})"));
  EXPECT_GT(result.kernel_warnings.size(), 2);
  const auto of_timings = [](const std::string& warning) {
    return warning.find("Times of") != warning.npos;
  };
  ASSERT_EQ(std::ranges::count_if(result.warnings, of_timings), 1);
  // The experts take longer still, but their times are the GPU's own.
  EXPECT_EQ(largest_part_of(result.step_time).name, "experts");
  EXPECT_GT(result.step_time.attention, result.step_time.dense);
  EXPECT_THAT(*std::ranges::find_if(result.warnings, of_timings),
              HasSubstr("matters most, as attention takes"));
}

}  // namespace
}  // namespace moesim
