#include <benchmark/benchmark.h>
#include <fmt/core.h>
#include <sys/resource.h>

#include "benchmarks/data.hpp"
#include "sim/intervals.hpp"
#include "sim/simulate.hpp"

namespace moesim {
namespace {

// Runs the scenario from its text to its result, with its intervals unless the exact router is
// being timed. The memory is the process's peak so far, so run a benchmark alone to read it.
void serve(benchmark::State& state, const std::string& file,
           const std::vector<std::string>& settings) {
  Result result;
  while (state.KeepRunning()) {
    try {
      result = simulate(load_scenario(Path(MOESIM_SOURCE_DIR) / file, settings));
      if (result.scenario.fidelity == Fidelity::kFast) add_intervals(result, {});
    } catch (const InputError& error) {
      return state.SkipWithError(error.what());
    }
  }
  const auto each_cpu_second = [](std::int64_t count) {
    return benchmark::Counter(static_cast<double>(count),
                              benchmark::Counter::kIsIterationInvariantRate);
  };
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  state.counters["requests"] = each_cpu_second(result.requests.completed);
  state.counters["steps"] = each_cpu_second(result.steps);
  if (result.scenario.fidelity == Fidelity::kExact) {
    state.counters["assignments"] = each_cpu_second(result.routing.assignments);
  }
  state.counters["peak_mb"] = static_cast<double>(usage.ru_maxrss) / 1000;
}

const bool kRegistered = [] {
  const auto add = [](const std::string& name, const std::string& file,
                      const std::vector<std::string>& settings) {
    benchmark::RegisterBenchmark(name.c_str(), serve, file, settings)
        ->MeasureProcessCPUTime()
        ->Unit(benchmark::kMillisecond);
  };
  const std::string qwen = "scenarios/quickstart.json";
  add("start_up", qwen, {"workload.requests=100"});
  add("fast_qwen/100k", qwen, {"workload.requests=100000"});
  add("fast_qwen/1M", qwen, {"workload.requests=1000000"});

  for (const int replicas : {100, 1000, 10000}) {
    add(fmt::format("replicas/{}", replicas), qwen,
        {fmt::format("cluster.nodes={}", replicas / 4),
         fmt::format("deployment.replicas={}", replicas),
         fmt::format("workload.rate_per_s={}", 10 * replicas),
         fmt::format("workload.requests={}", 100 * replicas)});
  }

  const std::string deepseek = "scenarios/deepseek-v3.json";
  const std::string counts =
      "routing.file=" +
      benchmark_data("routing/counts/deepseek-v3_decode_in1000out1000.json").string();
  add("exact_deepseek", deepseek,
      {"routing.source=counts", counts, "fidelity=exact", "workload.requests=1000"});
  add("azure_hour", deepseek,
      {"routing.source=counts", counts, "workload=null",
       "workload.trace=" + benchmark_data("traces/azure2023_conv.csv").string()});
  add("hour_on_1024_gpus", deepseek,
      {"cluster.nodes=128", "deployment.replicas=32",
       R"(workload={"rate_per_s": 500, "duration_s": 3600, "input_tokens": 1024, "output_tokens": 256})"});
  add("agents_hour", "scenarios/agents/day.json",
      {"cluster.nodes=4", "deployment.replicas=8", "deployment.load_balancer=least_loaded",
       "deployment.kv_offload=null", "workload.daily_cycle=null", "workload.rate_per_s=0.15",
       "workload.duration_s=3600", "workload.system_prompt_tokens=20000",
       R"(workload.input_tokens={"lognormal": {"mean": 2500, "sigma": 1}, "max": 30000})",
       R"(workload.output_tokens={"lognormal": {"mean": 600, "sigma": 1.2}, "max": 16000})",
       R"(workload.conversation.turns={"uniform": [10, 45]})",
       R"(workload.conversation.think_time_s={"lognormal": {"mean": 20, "sigma": 1.3}, "max": 600})"});
  add("agents_day", "scenarios/agents/day.json", {});
  add("soak_72_hours", "scenarios/reference-1.8t/soak.json", {});
  return true;
}();

}  // namespace
}  // namespace moesim
