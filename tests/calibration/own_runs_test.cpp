#include <fmt/format.h>

#include "calibration/evidence/benchmark_advice.hpp"
#include "calibration/validation/serving_files.hpp"
#include "sim/evidence/uncertainty.hpp"
#include "sim/simulate.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

class OwnRunsFit : public testing::Test {
 protected:
  Result simulated(std::vector<std::string> settings, bool fitted) {
    if (fitted) settings.push_back("deployment.profile=" + profile_.string());
    return simulate(load_scenario(scenario_, settings));
  }

  double ratio(const std::vector<std::string>& settings,
               Summary Latencies::*latency = &Latencies::tpot) {
    return (simulated(settings, true).latency_ms.*latency).mean /
           (simulated(settings, false).latency_ms.*latency).mean;
  }

  // One run at the scenario's own load, whose TPOT is 1.3 times the simulated one and whose TTFT is
  // right.
  void fit(const std::vector<std::string>& settings = {}) {
    const Latencies ms = simulated({}, false).latency_ms;
    const Path bench = folder_.write(
        "bench.json",
        fmt::format(
            R"({{"max_concurrency": 16, "completed": 64, "total_input_tokens": 32768, "total_output_tokens": 4096, "mean_tpot_ms": {}, "mean_ttft_ms": {}}})",
            1.3 * ms.tpot.mean, ms.ttft.mean));
    correct_profile(read_serving_runs({bench}, scenario_, settings), "", "", profile_, warnings_);
  }

  ScratchFolder folder_;
  Path scenario_ = folder_.write(
      "scenario.json",
      R"({"model": "olmoe-1b-7b", "cluster": {"node": "hgx-h100"}, "deployment": {"tp": 1},
      "workload": {"concurrency": 16, "requests": 64, "input_tokens": 512, "output_tokens": 64}})");
  Path profile_ = folder_.path() / "mine.json";
  Warnings warnings_;
};

TEST_F(OwnRunsFit, OneRunCarriesLessTheLessADeploymentHasInCommonWithIt) {
  fit();
  EXPECT_NEAR(ratio({}), 1.3, 0.03);
  EXPECT_NEAR(ratio({"workload.concurrency=8"}), 1.3, 0.07);
  const double other_layout = ratio({"deployment.tp=2"});
  const double other_generation = ratio({"cluster.node=hgx-b200"});
  const double nothing_alike =
      ratio({"cluster.node=hgx-b200", "deployment.engine=sglang", "model=llama-3.1-8b"});
  EXPECT_GT(other_layout, other_generation);
  EXPECT_GT(other_generation, nothing_alike + 0.03);
  EXPECT_NEAR(nothing_alike, 1, 0.03);
  // The fit offsets slower steps with quicker host work, and on another GPU the two no longer
  // cancel.
  EXPECT_NEAR(ratio({"cluster.node=hgx-h200"}, &Latencies::ttft), 1, 0.15);
}

TEST_F(OwnRunsFit, AnotherGpuTakesItsOwnTimingsAndAWiderInterval) {
  fit();
  const auto narrowing = [&](const std::vector<std::string>& settings) {
    return detail::step_doubt(simulated(settings, true).scenario).error /
           detail::step_doubt(simulated(settings, false).scenario).error;
  };
  EXPECT_LT(narrowing({}), 0.75);
  EXPECT_GT(narrowing({"cluster.node=hgx-b200"}), narrowing({}) + 0.1);
  const Result moved = simulated({"cluster.node=hgx-b200"}, true);
  EXPECT_EQ(profile_of(moved.scenario.deployment.pool).gpu, "b200");
  EXPECT_EQ(simulate(parse_scenario(to_json_text(moved.scenario))).latency_ms.tpot.mean,
            moved.latency_ms.tpot.mean);
}

TEST_F(OwnRunsFit, TheSameRunIsNotCountedTwice) {
  fit();
  const std::string first = read_file(profile_);
  fit({"deployment.profile=" + profile_.string()});
  EXPECT_EQ(read_file(profile_), first);
  EXPECT_THAT(warnings_, testing::Contains(testing::HasSubstr("which this fit replaces")));
}

TEST_F(OwnRunsFit, TheFirstBenchmarkAdvisedIsOfTheScenariosOwnLoad) {
  const std::vector<detail::Benchmark> advised =
      detail::advise_benchmarks(resolve(load_scenario(scenario_)));
  ASSERT_EQ(advised.size(), 3);
  EXPECT_EQ(std::tuple(advised[0].clients, advised[0].input_tokens, advised[0].output_tokens),
            std::tuple(16, 512, 64));
  EXPECT_THAT(advised[0].command, testing::HasSubstr("--max-concurrency 16"));
}

// Each request has 1,000 prompt tokens, 600 of them cached, and 100 in its reply.
std::string scrape_of(std::string_view engine, int requests, std::string_view time) {
  std::string text =
      fmt::format("{}\n# HELP python_info Python\npython_info{{a=\"b\"}} 1.0\n", time);
  const auto add = [&](std::string_view name, double each, std::string_view labels = "") {
    for (const int half : {0, 1})
      text += fmt::format("{}:{}{{engine=\"{}\",{}model_name=\"allenai/OLMoE-1B-7B-0125\"}} {:e}\n",
                          engine, name, half, labels, each * requests / 2);
  };
  const bool vllm = engine == "vllm";
  add("prompt_tokens_total", 1000);
  add("generation_tokens_total", 100);
  add(vllm ? "prefix_cache_hits_total" : "cached_tokens_total", 600);
  if (vllm) add("prefix_cache_queries_total", 1000);
  for (const auto& [name, seconds] :
       {std::pair<std::string, double>{"time_to_first_token_seconds", 0.03},
        {"e2e_request_latency_seconds", 0.525},
        {"inter_token_latency_seconds", 0.005}}) {
    add(name + "_count", 1);
    add(name + "_sum", seconds);
  }
  add(vllm ? "num_requests_running" : "num_running_reqs", 10.5 / requests);
  return text;
}

TEST_F(OwnRunsFit, TwoScrapesGiveAWorkloadItsHitRateAndItsLatencies) {
  for (const std::string_view engine : {"vllm", "sglang"}) {
    const Path late = folder_.write("late.prom", scrape_of(engine, 1700, "1790000060"));
    const MeasuredRun run =
        read_serving_runs(
            {late, folder_.write("early.prom", scrape_of(engine, 500, "# 1790000000"))}, scenario_)
            .at(0);
    EXPECT_THAT(run.warnings, testing::IsEmpty());
    EXPECT_NEAR(run.measured[kTtftMean].value_or(0), 30, 1e-3);
    EXPECT_NEAR(run.measured[kTpotMean].value_or(0), 5, 1e-3);
    const Result result = simulate(run.scenario.value_or(Scenario{}));
    EXPECT_EQ(result.scenario.workload.rate_per_s, 20);  // 1,200 requests in 60 s
    EXPECT_EQ(result.tokens.input, 1200 * 1000);
    EXPECT_NEAR(result.prefix_hit_rate, 0.6, 0.01);
    EXPECT_THAT(input_error([&] { read_serving_runs({late}, scenario_); }),
                testing::HasSubstr("give a second"));
  }
  const MeasuredRun untimed =
      read_serving_runs({folder_.write("a.prom", scrape_of("vllm", 500, "")),
                         folder_.write("b.prom", scrape_of("vllm", 1700, ""))},
                        scenario_)
          .at(0);
  EXPECT_NEAR(untimed.scenario.value_or(Scenario{}).workload.rate_per_s.value_or(0), 10.5 / 0.525,
              0.01);
  EXPECT_THAT(untimed.warnings, testing::Contains(testing::HasSubstr("a rough one")));
}

}  // namespace
}  // namespace moesim
