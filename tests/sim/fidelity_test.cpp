#include "tests/sim/mechanisms.hpp"
#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

void expect_agreement(Scenario scenario) {
  scenario.fidelity = Fidelity::kExact;
  const Result exact = simulate(scenario);
  scenario.fidelity = Fidelity::kFast;
  const Result fast = simulate(scenario);
  EXPECT_NEAR(fast.latency_ms.e2e.mean / exact.latency_ms.e2e.mean, 1, 0.02);
  EXPECT_NEAR(fast.latency_ms.e2e.p95 / exact.latency_ms.e2e.p95, 1, 0.02);
  EXPECT_NEAR(fast.latency_ms.tpot.mean / exact.latency_ms.tpot.mean, 1, 0.02);
  EXPECT_NEAR(fast.routing.drop_rate, exact.routing.drop_rate, 0.1 * exact.routing.drop_rate);
}

class FastAgreesWithExact : public testing::TestWithParam<Mechanism> {};
INSTANTIATE_TEST_SUITE_P(Each, FastAgreesWithExact, testing::ValuesIn(kMechanisms),
                         [](const auto& each) { return each.param.name; });

TEST_P(FastAgreesWithExact, Mechanism) {
  expect_agreement(toy({kMechanismBase, R"("workload": {"requests": 1500})", GetParam().change}));
}

TEST(FastAgreesOnRealModels, WithAndWithoutCapacity) {
  for (
      const char* text : {
          R"({"model": "qwen3-30b-a3b", "cluster": {"node": "hgx-h100"}, "deployment": {"tp": 2, "ep": 2},
               "workload": {"rate_per_s": 20, "requests": 200, "input_tokens": 256, "output_tokens": 64}})",
          R"({"model": "deepseek-v3", "cluster": {"node": "hgx-h100", "nodes": 4},
               "deployment": {"dp": 32, "all_to_all": "deepep"},
               "workload": {"concurrency": 64, "requests": 192, "input_tokens": 256, "output_tokens": 32}})",
          R"({"model": "mixtral-8x7b", "cluster": {"node": "hgx-a100"}, "deployment": {"tp": 4, "ep": 4},
               "capacity": {"factor": 1.1, "overflow": "drop"},
               "workload": {"rate_per_s": 4, "requests": 200, "input_tokens": 400, "output_tokens": 64}})",
          R"({"model": "gpt-oss-120b", "cluster": {"node": "hgx-h200"},
               "deployment": {"engine": "sglang", "tp": 8, "ep": 8}, "routing": {"load_cv": 1.5},
               "workload": {"concurrency": 16, "requests": 64, "input_tokens": 4000, "output_tokens": 64}})"}) {
    SCOPED_TRACE(text);
    expect_agreement(parse_scenario(text));
  }
}

}  // namespace
}  // namespace moesim
