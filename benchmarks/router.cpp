#include "models/routing/router.hpp"

#include <benchmark/benchmark.h>

#include "benchmarks/data.hpp"

namespace moesim {
namespace {

RoutingSettings deepseek_counts() {
  return {.source = RoutingSource::kCounts,
          .file = benchmark_data("routing/counts/deepseek-v3_decode_in1000out1000.json")};
}

Router deepseek_router() {
  const auto model = model_catalog().load<Model>("deepseek-v3");
  const RoutingSettings routing = deepseek_counts();
  Warnings warnings;
  return {model.experts, load_popularity(routing, model, {"text"}, Seed{1}, warnings), routing,
          Seed{1}};
}

bool lacks_counts(benchmark::State& state) {
  if (std::filesystem::exists(deepseek_counts().file)) return false;
  state.SkipWithError("needs the public data set; point MOESIM_DATA at it");
  return true;
}

// A decode step of DeepSeek-V3 under measured skew: keys, choices and each expert's count, for all
// 58 layers. An item is one assignment of a token to an expert.
void choose_and_count(benchmark::State& state, bool scalar) {
  if (lacks_counts(state)) return;
  static const Router fitted = deepseek_router();
  Router router = fitted;
  if (scalar) router.use_scalar_path();
  const std::uint32_t table = router.table({});
  TokenBatch tokens;
  std::vector<ExpertId> choices;
  std::vector<std::uint32_t> counts(router.experts());
  int position = 0;
  while (state.KeepRunning()) {
    tokens.clear();
    for (int request = 0; request < state.range(0); ++request) {
      tokens.push_back(router.keys(request, request, position, table));
    }
    ++position;
    for (int layer = 0; layer < router.layers(); ++layer) {
      router.choose(tokens, layer, router.top_k(), choices);
      std::fill(counts.begin(), counts.end(), 0);
      for (const ExpertId expert : choices) ++counts[expert];
      benchmark::DoNotOptimize(counts.data());
    }
  }
  state.SetItemsProcessed(state.iterations() * state.range(0) * router.layers() * router.top_k());
}
BENCHMARK_CAPTURE(choose_and_count, vector, false)->Arg(8)->Arg(64)->Arg(2048);
BENCHMARK_CAPTURE(choose_and_count, scalar, true)->Arg(2048);

// What a run pays once, to read the counts and fit scores to them.
void start_router(benchmark::State& state) {
  if (lacks_counts(state)) return;
  while (state.KeepRunning()) benchmark::DoNotOptimize(deepseek_router().layers());
}
BENCHMARK(start_router)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace moesim
