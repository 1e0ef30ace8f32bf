#include <benchmark/benchmark.h>
#include <sys/resource.h>

#include "benchmarks/data.hpp"
#include "sim/simulate.hpp"

namespace moesim {
namespace {

// Runs the scenario from its text to its result. The memory is the process's peak so far, so run a
// benchmark alone to read it.
void serve(benchmark::State& state, const std::string& file,
           const std::vector<std::string>& settings) {
  Result result;
  while (state.KeepRunning()) {
    try {
      result = simulate(load_scenario(Path(MOESIM_SOURCE_DIR) / file, settings));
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
  const auto add = [](const char* name, const std::string& file,
                      const std::vector<std::string>& settings) {
    benchmark::RegisterBenchmark(name, serve, file, settings)->Unit(benchmark::kMillisecond);
  };
  const std::string qwen = "scenarios/quickstart.json";
  add("start_up", qwen, {"workload.requests=100"});
  add("fast_qwen/100k", qwen, {"workload.requests=100000"});
  add("fast_qwen/1M", qwen, {"workload.requests=1000000"});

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
  add("agents_day", "scenarios/agents/day.json", {});
  add("soak_72_hours", "scenarios/reference-1.8t/soak.json", {});
  return true;
}();

}  // namespace
}  // namespace moesim
