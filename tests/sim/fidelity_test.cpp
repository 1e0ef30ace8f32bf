#include "models/sizes.hpp"
#include "tests/sim/mechanisms.hpp"
#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

// A step just past the largest CUDA graph takes several times as long, and chance decides which
// steps are. So the figures are means over seeds.
void expect_agreement(Scenario scenario, int seeds) {
  std::vector<Result> exact;
  std::vector<Result> fast;
  for (int run = 0; run < seeds; ++run, ++scenario.seed) {
    scenario.fidelity = Fidelity::kExact;
    exact.push_back(simulate(scenario));
    scenario.fidelity = Fidelity::kFast;
    fast.push_back(simulate(scenario));
  }
  const auto expect_near = [&](const char* name, double share, const auto& figure) {
    double of_exact = 0;
    double of_fast = 0;
    for (const Result& run : exact) of_exact += figure(run);
    for (const Result& run : fast) of_fast += figure(run);
    EXPECT_NEAR(of_fast, of_exact, share * of_exact) << name;
  };
  expect_near("E2E", 0.02, [](const Result& run) { return run.latency_ms.e2e.mean; });
  expect_near("E2E P95", 0.02, [](const Result& run) { return run.latency_ms.e2e.p95; });
  expect_near("TPOT", 0.02, [](const Result& run) { return run.latency_ms.tpot.mean; });
  expect_near("drops", 0.1, [](const Result& run) { return run.routing.drop_rate; });
  expect_near("TTFT", 0.02, [](const Result& run) { return run.latency_ms.ttft.mean; });
  // The P95 of a few hundred first tokens is one or two steps, and so is chance.
  if (exact[0].requests.completed >= 1000)
    expect_near("TTFT P95", 0.03, [](const Result& run) { return run.latency_ms.ttft.p95; });
  for (const auto tail : {&Summary::p95, &Summary::p99}) {
    expect_near("activation", 0.02, [&](const Result& run) { return run.activation_rate.*tail; });
    expect_near("a step's activation", 0.02,
                [&](const Result& run) { return run.step_activation_rate.*tail; });
  }
}

class FastAgreesWithExact : public testing::TestWithParam<Mechanism> {};
INSTANTIATE_TEST_SUITE_P(Each, FastAgreesWithExact, testing::ValuesIn(kMechanisms),
                         [](const auto& each) { return each.param.name; });

TEST_P(FastAgreesWithExact, Mechanism) {
  expect_agreement(toy({kMechanismBase, R"("workload": {"requests": 1500})", GetParam().change}),
                   4);
}

TEST(FastAgreesOnRealModels, WithAndWithoutCapacity) {
  for (
      const char* text : {
          R"({"model": "qwen3-30b-a3b", "cluster": {"node": "hgx-h100"},
               "deployment": {"tp": 2, "ep": 2, "prompt_graph_max_tokens": 4096},
               "workload": {"rate_per_s": 20, "requests": 200, "input_tokens": 256, "output_tokens": 64}})",
          R"({"model": "deepseek-v3", "cluster": {"node": "hgx-h100", "nodes": 4},
               "deployment": {"dp": 32, "all_to_all": "deepep"},
               "workload": {"concurrency": 64, "requests": 192, "input_tokens": 256, "output_tokens": 32}})",
          R"({"model": "mixtral-8x7b", "cluster": {"node": "hgx-a100"}, "deployment": {"tp": 4, "ep": 4},
               "capacity": {"factor": 1.1, "overflow": "drop"},
               "workload": {"rate_per_s": 4, "requests": 200, "input_tokens": 400, "output_tokens": 64}})",
          R"({"model": "mixtral-8x7b", "cluster": {"node": "hgx-h100"}, "deployment": {"tp": 2},
               "workload": {"concurrency": 4, "requests": 100, "input_tokens": 128, "output_tokens": 128}})",
          R"({"model": "gpt-oss-120b", "cluster": {"node": "hgx-h200"},
               "deployment": {"engine": "sglang", "tp": 8, "ep": 8}, "routing": {"load_cv": 1.5},
               "workload": {"concurrency": 16, "requests": 64, "input_tokens": 4000, "output_tokens": 64}})"}) {
    SCOPED_TRACE(text);
    expect_agreement(parse_scenario(text), 4);
  }
}

// Two tokens each choose one of two experts, which have room for one. Half the time they choose the
// same: one is dropped, and one expert idles. Over 64 layers that count has a mean of 32 and a
// standard deviation of 4.
TEST(FastKeepsTheSpread, OfActivationAndDrops) {
  const auto run = [](int steps) {
    return simulate(toy({kMetronome, R"("fidelity": "fast", "routing": "uniform",
        "model": {"layers": 64, "experts": {"count": 2, "top_k": 1}},
        "capacity": {"factor": 1, "overflow": "drop"},
        "workload": {"concurrency": 2, "requests": 2, "input_tokens": 1})",
                         R"("workload": {"output_tokens": )" + std::to_string(steps) + "}"}));
  };
  const Result many = run(4000);
  const ParameterCounts parameters = count_parameters(many.scenario.model);
  const Summary& rate = many.step_activation_rate;
  const double experts_above_mean =
      (rate.p95 - rate.mean) * parameters.total / parameters.per_expert;
  EXPECT_NEAR(experts_above_mean, 1.645 * 4, 0.7);

  // The series has an interval for each of these steps, of 128 assignments.
  const Result few = run(100);
  ASSERT_EQ(few.series.interval_s, 1);
  std::vector<double> rates = few.series.drop_rate;
  std::erase(rates, 0);
  EXPECT_NEAR(mean(rates), 32.0 / 128, 0.02);
  EXPECT_NEAR(coefficient_of_variation(rates), 4.0 / 32, 0.03);
}

}  // namespace
}  // namespace moesim
