// The highest load that compare reports, against runs far longer than its own trials.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cstdlib>

#include "planning/compare.hpp"
#include "sim/simulate.hpp"

namespace moesim {
namespace {

// A small model on one or two GPUs, which run out of KV memory, of seats or of time.
Scenario random_open_loop(int seed) {
  Rng rng = Seed(seed).stream("test");
  const auto pick = [&](std::initializer_list<const char*> options) {
    return options.begin()[rng.below(options.size())];
  };
  const std::string engine = pick({"vllm", "vllm", "sglang", "trtllm"});
  const std::string replicas = pick({"1", "2"});
  const std::string seats = pick({"32", "256"});
  const std::string memory_gb = pick({"6", "7", "10"});
  const std::string input =
      pick({"200", R"({"lognormal": {"mean": 300, "sigma": 0.8}, "max": 2000})"});
  const std::array traffic{
      R"("output_tokens": {"uniform": [1, 60]}, "burstiness": 0.5)", R"("output_tokens": 400)",
      R"("output_tokens": 12, "conversation": {"turns": {"uniform": [2, 6]}, "think_time_s": 4})",
      R"("output_tokens": {"lognormal": {"mean": 150, "sigma": 1}, "max": 2000})",
      R"("output_tokens": 40, "system_prompt_tokens": 500, "system_prompts": 20)"};
  const std::string cycle = pick({"", "", R"(, "daily_cycle": {"amplitude": 0.6})"});
  const std::string slo =
      pick({R"("ttft_p95_ms": 500)", R"("ttft_p95_ms": 300, "tpot_p95_ms": 25)",
            R"("ttft_mean_ms": 2000)", R"("ttft_p99_ms": 1500, "tpot_mean_ms": 20)"});
  return parse_scenario(fmt::format(
      R"({{"seed": {}, "planning": {{"seeds": 3}},
      "model": {{"name": "small", "layers": 8, "hidden": 2048, "vocabulary": 8000, "dense_width": 16384, "attention": {{"heads": 16}}}},
      "cluster": {{"node": {{"base": "hgx-h100", "gpu": {{"base": "h100", "memory_gb": {}, "memory_gb_per_s": 800, "bf16_tflops": 100}}}}}},
      "deployment": {{"engine": "{}", "tp": 1, "replicas": {}, "max_batch_requests": {}, "memory_fraction": 0.9, "load_balancer": "cache_aware"}},
      "workload": {{"rate_per_s": 10, "input_tokens": {}, {}{}}}, "slo": {{{}}}}})",
      seed, memory_gb, engine, replicas, seats, input, traffic[seed % traffic.size()], cycle, slo));
}

// With a seed that no trial has seen.
Result run_at(Scenario scenario, double peak, std::optional<std::int64_t> requests) {
  scenario.seed += 1000;
  if (requests > 10'000)
    scenario.workload.daily_cycle.reset();  // the whole run is then at the peak
  scenario.workload.rate_per_s = peak / scenario.workload.peak_factor();
  scenario.workload.requests = requests;
  return simulate_without_health(scenario);
}

void expect_lasting(const Scenario& scenario) {
  const Comparison comparison = compare_plans({scenario});
  ASSERT_TRUE(comparison.plans[0].meets_slo) << comparison.plans[0].problem;
  const double highest = comparison.plans[0].max_load.value;
  Trials trials(comparison.demand, {}, 1);
  const std::int64_t long_run =
      std::max<std::int64_t>(20'000, 10 * trials.test(scenario, highest).result.requests.arrived);
  std::array<Result, 2> runs;
  for_each_index(2, [&](std::size_t i) {
    runs[i] = run_at(scenario, (i == 0 ? 0.95 : 1.2) * highest, long_run);
  });
  EXPECT_TRUE(runs[0].slo.met) << highest;
  EXPECT_FALSE(runs[1].slo.met) << highest;

  // More load never turns a miss into a pass: with no length, or one far too short to fill the
  // system.
  for (const auto requests : {std::optional<std::int64_t>{}, std::optional<std::int64_t>{60}}) {
    for (const double factor : {0.5, 0.85, 1.3, 3.0, 20.0}) {
      const bool met = run_at(scenario, factor * highest, requests).slo.met;
      // Sixty requests may miss by chance, or for starting cold.
      if (!requests || factor > 1) {
        EXPECT_EQ(met, factor < 1) << factor;
      }
    }
  }
}

TEST(AnyOpenLoop, HoldsJustUnderItsHighestLoadAndNotAFifthOver) {
  const char* wanted = std::getenv("MOESIM_VERDICT_RUNS");
  for (int seed = 0; seed < (wanted != nullptr ? std::stoi(wanted) : 5); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    expect_lasting(random_open_loop(seed));
  }
}

// Its sessions fill the KV memory, and SGLang lets them in by waves. Runs of 40,000 requests are
// stable at 16 sessions a second, and overloaded at 18.
TEST(AnyOpenLoop, AQueueThatSwingsIsNotTakenForOneThatGrows) {
  EXPECT_NEAR(compare_plans({random_open_loop(12)}).plans[0].max_load.value, 16.5, 1.5);
}

}  // namespace
}  // namespace moesim
