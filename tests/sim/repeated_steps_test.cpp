#include <fmt/format.h>

#include "tests/sim/runs.hpp"

namespace moesim {
namespace {

// A dense model draws nothing, and its exact fidelity takes every step on its own.
TEST(RepeatedSteps, GiveWhatSingleStepsDo) {
  for (const char* engine : {"vllm", "sglang", "trtllm"}) {
    const auto run_in = [&](const char* fidelity) {
      return simulate_as_given(
          parse_scenario(fmt::format(R"({{"model": "llama-3.1-70b", "fidelity": "{}",
          "cluster": {{"node": "hgx-h100", "nodes": 1}}, "deployment": {{"engine": "{}", "tp": 4, "replicas": 2, "load_balancer": "round_robin"}},
          "workload": {{"rate_per_s": 0.7, "requests": 1500, "input_tokens": {{"uniform": [1000, 8000]}},
                        "output_tokens": {{"uniform": [1, 1500]}}}}}})",
                                     fidelity, engine)));
    };
    const Result single = run_in("exact");
    const Result repeated = run_in("fast");
    EXPECT_NEAR(1.0 * repeated.steps / single.steps, 1, 0.002) << engine;
    EXPECT_NE(repeated.latency_ms.e2e.mean, single.latency_ms.e2e.mean) << engine;
    for (const auto latency : {&Latencies::tpot, &Latencies::itl, &Latencies::e2e}) {
      EXPECT_NEAR((repeated.latency_ms.*latency).mean / (single.latency_ms.*latency).mean, 1, 0.002)
          << engine;
      EXPECT_NEAR((repeated.latency_ms.*latency).p95 / (single.latency_ms.*latency).p95, 1, 0.005)
          << engine;
    }
    EXPECT_NEAR(repeated.latency_ms.ttft.mean / single.latency_ms.ttft.mean, 1, 0.005) << engine;
    EXPECT_NEAR(repeated.memory.kv_peak_gb / single.memory.kv_peak_gb, 1, 0.005) << engine;
    EXPECT_NEAR(repeated.busy_share, single.busy_share, 0.002) << engine;
  }
}

// Late in a run, a reply's steps are one event. A request that comes in their midst joins the next.
TEST(RepeatedSteps, StopForAnArrival) {
  const ScratchFolder folder;
  const Watched run(
      toy({kMetronome, script(folder, {{0, 1, 1}, {1e6, 1, 12}, {1e6 + 5.5, 1, 1}})}));
  EXPECT_THAT(run.ends_s(), at_seconds({1, 1e6 + 12, 1e6 + 7}));
  EXPECT_EQ(run.steps.size(), 13);
  EXPECT_EQ(run.result.steps, 13);
}

}  // namespace
}  // namespace moesim
