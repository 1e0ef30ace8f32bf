// How long a purchase search and a frontier take, and whether the search finds the optimum.
#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/random.hpp"
#include "planning/cheapest.hpp"
#include "planning/frontier.hpp"

namespace moesim {
namespace {

Scenario chat_on(const char* nodes) {
  return load_scenario(MOESIM_SOURCE_DIR "/scenarios/deepseek-r1-chat.json",
                       {fmt::format("planning.nodes={}", nodes)});
}

void whole_process(benchmark::internal::Benchmark* run) {
  run->Unit(benchmark::kSecond)->Iterations(1)->MeasureProcessCPUTime()->UseRealTime();
}

void plan_chat(benchmark::State& state, const char* nodes) {
  const Scenario scenario = chat_on(nodes);
  while (state.KeepRunning()) {
    const Cheapest cheapest = find_cheapest(scenario, Thoroughness::kPruned);
    state.counters["simulations"] = cheapest.simulations;
    state.SetLabel(cheapest.best ? cheapest.best->name : "nothing");
  }
}
BENCHMARK_CAPTURE(plan_chat, three_nodes, R"(["hgx-h200", "hgx-b200", "gb200-nvl72"])")
    ->Apply(whole_process);
BENCHMARK_CAPTURE(plan_chat, h200, R"(["hgx-h200"])")->Apply(whole_process);
BENCHMARK_CAPTURE(plan_chat, b200, R"(["hgx-b200"])")->Apply(whole_process);
BENCHMARK_CAPTURE(plan_chat, gb200, R"(["gb200-nvl72"])")->Apply(whole_process);
BENCHMARK_CAPTURE(plan_chat, catalog, "null")->Apply(whole_process);

void frontier_chat(benchmark::State& state) {
  const Scenario scenario = chat_on(R"(["hgx-h200", "hgx-b200", "gb200-nvl72"])");
  while (state.KeepRunning()) {
    const Frontier frontier = find_frontier(scenario);
    const auto points = [](const FrontierCurve& curve) { return curve.points.size(); };
    state.counters["fewest_points"] =
        static_cast<double>(points(std::ranges::min(frontier.curves, {}, points)));
  }
}
BENCHMARK(frontier_chat)->Apply(whole_process);

// Two node types of one or two GPUs, and a demand that takes a few of them.
Scenario small_problem(std::int64_t seed) {
  Rng rng = Seed(seed).stream("small problem");
  const auto one_of = [&](auto... values) {
    return std::array{values...}[rng.below(sizeof...(values))];
  };
  const int gpus = one_of(1, 2);
  const int input = one_of(300, 1000, 3000);
  const int output = one_of(20, 60, 150);
  const double rate = one_of(0.7, 1.0, 1.4, 2.0) * 4e4 * (1 + gpus) / (input + 8 * output);
  const char* model = one_of("mixtral-8x7b", "qwen3-30b-a3b", "llama-3.1-8b", "gpt-oss-120b");
  const char* engine = one_of("vllm", "sglang", "trtllm");
  const int ttft_ms = one_of(400, 800, 2000);
  const int tpot_ms = one_of(15, 25, 50);
  const double confidence = one_of(0.5, 0.8);
  return parse_scenario(fmt::format(
      R"({{"seed": {}, "model": "{}", "cluster": {{"node": "hgx-h100"}}, "deployment": {{"engine": "{}"}},
          "workload": {{"rate_per_s": {}, "input_tokens": {{"lognormal": {{"mean": {}, "sigma": 0.5}}, "max": 8000}}, "output_tokens": {}}},
          "slo": {{"ttft_p95_ms": {}, "tpot_p95_ms": {}}},
          "planning": {{"max_gpus": 8, "fabrics": ["ib-ndr"], "confidence": {}, "seeds": 2, "nodes": [
            {{"base": "hgx-h100", "gpus": {}, "price": {}}}, {{"base": "hgx-h200", "gpus": {}, "price": {}}}]}}}})",
      seed, model, engine, rate, input, output, ttft_ms, tpot_ms, confidence, gpus, 35000 * gpus,
      gpus, 42000 * gpus));
}

// `excess` is the share by which the usual search's winner costs more than the exhaustive one's.
void plan_against_exhaustive(benchmark::State& state) {
  const Scenario scenario = small_problem(state.range(0));
  while (state.KeepRunning()) {
    const Cheapest usual = find_cheapest(scenario, Thoroughness::kPruned);
    const Cheapest all = find_cheapest(scenario, Thoroughness::kExhaustive);
    const auto usd = [](const Cheapest& of) {
      return of.best ? of.by_node[0].cost.tco_usd : INFINITY;
    };
    state.counters["excess"] = all.best ? usd(usual) / usd(all) - 1 : 0;
    state.counters["usual_runs"] = usual.simulations;
    state.counters["exhaustive_runs"] = all.simulations;
    state.SetLabel(all.best ? all.best->name : "nothing meets the SLO");
  }
}
BENCHMARK(plan_against_exhaustive)->DenseRange(1, 40)->Apply(whole_process);

}  // namespace
}  // namespace moesim
