#include "sim/steady/output_analysis.hpp"
#include "tests/sim/runs.hpp"
#include "tests/support/files.hpp"
#include "workloads/endless.hpp"

namespace moesim {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Field;

// Ten requests run at once, and each takes 20 steps of a second: it sustains 0.5 requests/s.
Scenario ten_seats(const std::string& workload, const std::string& more = "") {
  return toy({kMetronome, R"("deployment": {"max_batch_requests": 10},
      "workload": {"input_tokens": 8, "output_tokens": 20})",
              R"("workload": {)" + workload + "}", more});
}

TEST(OutputAnalysis, MserCutsARampAndNothingElse) {
  std::vector<double> series{0, 2, 4, 6, 8};
  for (int i = 0; i < 40; ++i) series.push_back(10 + i % 2);
  EXPECT_EQ(detail::mser_truncation(series), 5);
  EXPECT_EQ(detail::mser_truncation(std::span(series).subspan(5)), 0);
  EXPECT_DOUBLE_EQ(detail::slope(std::span(series).first(5)), 2);
}

// The squares about 10 add up to 10, so the standard error is sqrt(10 / (4 x 3)); t is 3.182.
TEST(OutputAnalysis, BatchMeansGiveStudentsInterval) {
  EXPECT_NEAR(detail::batch_means_error(10, std::array{8.0, 9.0, 11.0, 12.0}), 2.905, 1e-3);
}

// Pollaczek-Khinchine gives a mean of 1 + r / (2 (1 - r)) = 1.75 s at r = 0.6.
TEST(SteadyState, ItsErrorCoversTheTruthAsOftenAsItSays) {
  int covered = 0;
  for (int seed = 0; seed < 40; ++seed) {
    Scenario scenario = toy({kMetronome, R"("deployment": {"max_batch_requests": 1},
        "workload": {"rate_per_s": 0.6, "requests": 4000, "input_tokens": 8, "output_tokens": 1})"});
    scenario.seed = seed;
    const SteadyState steady = simulate_without_health(scenario).steady_state;
    EXPECT_TRUE(steady.reached);
    EXPECT_LT(steady.error_ms.e2e.mean, 0.2 * 1750);
    covered += std::abs(steady.latency_ms.e2e.mean - 1750) <= steady.error_ms.e2e.mean ? 1 : 0;
  }
  EXPECT_GE(covered, 34);  // 38 are expected, with a deviation of 1.4
}

// A reply takes 1,000 s, in which 2,000 requests arrive.
TEST(SteadyState, ARunWithNoLengthOutlastsItsRepliesAndPricesTheSteadyRate) {
  const Result result = simulate(toy({kMetronome, R"("deployment": {"max_batch_requests": 4096},
      "workload": {"rate_per_s": 2, "input_tokens": 8, "output_tokens": 1000},
      "cost": {"rent_usd_per_gpu_hour": 7.2})"}));
  const SteadyState& steady = result.steady_state;
  EXPECT_TRUE(steady.reached);
  EXPECT_GT(steady.from_s, 1000);
  EXPECT_NEAR(steady.throughput.output_tokens_per_s, 2000, 60);
  EXPECT_NEAR(steady.cost.usd_per_million_output_tokens, 1, 0.03);  // 7.2 million tokens an hour
  EXPECT_GT(result.cost.usd_per_million_output_tokens, 1.1);        // with the drain
  EXPECT_EQ(result.requests.completed, result.requests.arrived);
  EXPECT_TRUE(to_json_text(simulate(parse_scenario(to_json_text(result.scenario)))) ==
              to_json_text(result));
}

TEST(SteadyState, ARunWithNoLengthEndsOnceItIsClearlyOverloaded) {
  for (const char* rate : {"0.55", "2", "1000"}) {
    const Result result = simulate(ten_seats(std::string(R"("rate_per_s": )") + rate));
    EXPECT_TRUE(result.overloaded) << rate;
    EXPECT_NEAR(result.steady_state.sustained_requests_per_s.value_or(0), 0.5, 0.02) << rate;
    EXPECT_LT(result.requests.arrived, 20000) << rate;
  }
  EXPECT_FALSE(simulate(ten_seats(R"("rate_per_s": 0.45)")).overloaded);
}

TEST(SteadyState, ARunThatEndsBeforeItFillsStillKnowsItsFate) {
  const std::string slo = R"("slo": {"ttft_p95_ms": 2500})";
  const Result heavy = simulate(ten_seats(R"("rate_per_s": 2, "requests": 10)", slo));
  EXPECT_EQ(heavy.requests.arrived, 10);
  EXPECT_LT(heavy.latency_ms.ttft.max, 2100);  // each found a seat
  EXPECT_TRUE(heavy.overloaded);
  EXPECT_FALSE(heavy.slo.met);
  EXPECT_NEAR(heavy.lasting().sustained_requests_per_s.value_or(0), 0.5, 0.02);

  // Erlang's C: with 9 of 10 seats busy on average, two requests in three wait.
  const Result full = simulate(ten_seats(R"("rate_per_s": 0.45, "requests": 10)", slo));
  EXPECT_FALSE(full.overloaded);
  EXPECT_THAT(full.slo.checks,
              Contains(AllOf(Field(&SloCheck::met, false), Field(&SloCheck::source, "long_run"))));

  const Result light = simulate(ten_seats(R"("rate_per_s": 0.1, "requests": 10)", slo));
  EXPECT_TRUE(light.steady_state.too_short);
  EXPECT_TRUE(light.slo.met);
}

// In the first seconds of a filled run, turns queue up while hardly a session begins. Sixteen hours
// of this load are served with a TTFT P95 of 3.4 s.
TEST(SteadyState, ABurstOfLaterTurnsIsNoOverload) {
  EXPECT_FALSE(simulate(load_scenario(source_path("scenarios/agents/sessions.json"),
                                      {"deployment.load_balancer=sticky"}))
                   .overloaded);
}

// The mean of 0.35 requests/s is sustained, and the peak of 0.63 is not.
TEST(SteadyState, ADailyCycleIsJudgedAtItsPeak) {
  for (const char* length : {"", R"(, "requests": 500)"}) {
    const auto at = [&](const char* rate) {
      return simulate(ten_seats(
          std::string(R"("daily_cycle": {"amplitude": 0.8}, "rate_per_s": )") + rate + length));
    };
    EXPECT_TRUE(at("0.35").overloaded) << length;
    const Result light = at("0.2");
    EXPECT_FALSE(light.overloaded) << length;
    EXPECT_TRUE(light.lasting().at_peak);
    EXPECT_NEAR(light.lasting().throughput.requests_per_s, 0.36, 0.02) << length;
  }
}

// A session lasts 10 x (2.5 + 100) s, less the last pause.
TEST(SteadyState, WaitsForTheSlowestThingToSettle) {
  const SteadyState sessions =
      simulate(
          ten_seats(
              R"("rate_per_s": 0.1, "output_tokens": 2, "conversation": {"turns": 10, "think_time_s": 100})"))
          .steady_state;
  EXPECT_EQ(sessions.slowest, "a session");
  EXPECT_GT(sessions.from_s, 925);
  EXPECT_NEAR(sessions.throughput.requests_per_s, 1, 0.08);

  // Were its first 1,000 requests all, over half of them would miss.
  const SteadyState cache =
      simulate(
          ten_seats(
              R"("rate_per_s": 1, "output_tokens": 2, "system_prompt_tokens": 992, "system_prompts": 1000)"))
          .steady_state;
  EXPECT_EQ(cache.slowest, "the prefix cache");
  EXPECT_GT(cache.prefix_hit_rate, 0.95);

  const Result moved =
      simulate(ten_seats(R"("rate_per_s": 0.2)", R"("deployment": {"tp": 2, "ep": 2},
      "placement": {"rebalance": {"interval_steps": 8000, "window_steps": 10}})"));
  EXPECT_EQ(moved.steady_state.slowest, "a rebalance");
  EXPECT_GT(moved.steady_state.from_s, 8000);
}

TEST(SteadyState, AnOutageIsWaitedOutAndStillCounts) {
  const Result result =
      simulate(ten_seats(R"("rate_per_s": 0.3)", R"("slo": {"ttft_max_ms": 200000},
      "faults": {"events": [{"kind": "gpu", "at_s": 9000, "duration_s": 400}]})"));
  EXPECT_FALSE(result.overloaded);
  EXPECT_GT(result.steady_state.from_s, 9400);
  EXPECT_GT(result.latency_ms.ttft.max, 400e3);
  EXPECT_FALSE(result.slo.met);
}

TEST(SteadyState, AClosedLoopLeavesOutItsFirstWave) {
  const Result result = simulate(ten_seats(R"("concurrency": 30)"));
  // Little's law: 30 clients at 0.5 requests/s. The first ten took only 20 s.
  EXPECT_NEAR(result.steady_state.latency_ms.e2e.mean, 60e3, 1e3);
  EXPECT_NEAR(result.steady_state.throughput.requests_per_s, 0.5, 0.01);
  EXPECT_FALSE(result.overloaded);
}

// Residency routes every token. Here most of them try all 128 experts, and are dropped.
TEST(SteadyState, ARunTooDearToLengthenSaysThatItIsTooShort) {
  const Result result = simulate(toy({R"("model": {"experts": {"count": 128}},
      "placement": {"residency": {"experts": 8, "on_miss": "stand_in"}},
      "capacity": {"factor": 1, "overflow": "reroute", "attempts": "all"},
      "workload": {"concurrency": 1, "requests": 1, "input_tokens": 1000, "output_tokens": 2},
      "slo": {"ttft_p95_ms": 1000})"}));
  EXPECT_FALSE(result.long_run);
  EXPECT_TRUE(result.steady_state.too_short);
}

TEST(SteadyState, AShortTraceIsRepeatedToTell) {
  const ScratchFolder folder;
  const auto replayed = [&](double gap_s) {
    std::vector<Arrival> arrivals(100, {0, 8, 1000});
    for (std::size_t i = 0; i < arrivals.size(); ++i)
      arrivals[i].at_s = gap_s * static_cast<double>(i);
    return simulate(toy(
        {kMetronome, script(folder, arrivals), R"("deployment": {"max_batch_requests": 200})"}));
  };
  // 200 seats and replies of 1,000 s: one request every 5 s.
  EXPECT_TRUE(replayed(4).overloaded);
  EXPECT_FALSE(replayed(6).overloaded);
}

// Sessions of 10 turns at 2 a second: 20 turns a second from the start, at every stage alike.
TEST(FilledStart, HasTheRateAndTheHistoriesOfTheSteadyState) {
  const Scenario scenario =
      toy({R"("workload": {"rate_per_s": 2, "input_tokens": 100, "output_tokens": 1,
      "conversation": {"turns": 10, "think_time_s": 100}})"});
  const auto source = detail::open_endless(scenario.workload, Seed(1), true);
  double turns = 0;
  double count = 0;
  for (auto request = source->next(); request && request->arrival < Seconds{100};
       request = source->next()) {
    ++count;
    turns += request->turn;
    EXPECT_EQ(request->precomputed_tokens, std::max(0, 101 * request->turn - 1));
  }
  EXPECT_NEAR(count, 2000, 150);
  EXPECT_NEAR(turns / count, 4.5, 0.25);
}

TEST(TimeOfARequest, APlainOneIsAlwaysInAStep) {
  const Result result = simulate(ten_seats(R"("rate_per_s": 0.4, "requests": 300)"));
  EXPECT_NEAR(in_ms(result.request_time.total()), 20e3, 20 * kTick * 1e3);
  EXPECT_LT(in_ms(result.between_steps), 1e-3);
}

// It runs 3 whole steps, waits from then until the repair at 3.5 + 20 s, and runs its 10 again.
TEST(TimeOfARequest, AnOutageIsBetweenSteps) {
  const Result result = simulate(toy({kMetronome, R"("cluster": {"node": {"ssd_gb_per_s": 1e5}},
      "faults": {"events": [{"kind": "gpu", "at_s": 3.5, "duration_s": 20}]})"}));
  EXPECT_NEAR(in_seconds(result.request_time.total()), 13, kTick);
  EXPECT_NEAR(in_seconds(result.between_steps), 20.5, 2 * kTick);
}

// Each repair of the decode GPU finds the prefill pool still down.
TEST(Patience, RunsOutHoweverOftenAnotherReplicaIsRepaired) {
  const Result result =
      simulate(toy({R"("deployment": {"prefill": {"tp": 1}}, "faults": {"events": [
      {"kind": "gpu", "gpu": 0, "at_s": 0}, {"kind": "gpu", "gpu": 1, "duration_s": 5, "mean_interval_s": 20}]})"}));
  EXPECT_EQ(result.requests.rejected, 1);
  EXPECT_NEAR(result.duration_s, 600, 1);
}

}  // namespace
}  // namespace moesim
