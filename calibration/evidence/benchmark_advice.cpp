#include "calibration/evidence/benchmark_advice.hpp"

#include <fmt/core.h>

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <numeric>

#include "calibration/evidence/own_solver.hpp"
#include "sim/run_options.hpp"
#include "sim/scenario/engine_release.hpp"

namespace moesim::detail {
namespace {

Result simulate_briefly(const Scenario& scenario) {
  Searcher searcher;
  return simulate_with(scenario, searcher, {.looks_further = false});
}

// The requests in flight are the rate times a request's time (Little's law), but no more than can
// run.
std::vector<Benchmark> candidates_for(const Result& result) {
  constexpr int kFewestRequests = 20;
  constexpr int kRequestsOfClient = 5;
  constexpr int kShortReply = 32;
  const Pool& pool = result.scenario.deployment.pool;
  const auto served = static_cast<double>(result.requests.completed);
  const double in_flight = result.throughput.requests_per_s * result.latency_ms.e2e.mean / 1e3;
  const auto usual = static_cast<int>(std::lround(
      std::clamp(in_flight, 1.0, 1.0 * pool.replicas * pool.dp * pool.max_batch_requests)));
  const int clients = result.scenario.workload.concurrency.value_or(usual);
  const auto input =
      static_cast<int>(std::lround(static_cast<double>(result.tokens.input) / served));
  const auto output =
      static_cast<int>(std::lround(static_cast<double>(result.tokens.output) / served));
  std::vector<Benchmark> all;
  const auto add = [&](std::string purpose, int at_once, int reply) {
    at_once = std::max(1, at_once);
    const auto same = [&](const Benchmark& other) {
      return other.clients == at_once && other.output_tokens == reply;
    };
    if (std::ranges::none_of(all, same))
      all.push_back({std::move(purpose), at_once,
                     std::max(kFewestRequests, kRequestsOfClient * at_once), input, reply});
  };
  add("the scenario's own load", clients, output);
  add("one client, for the fixed costs of a step and the frontend", 1, output);
  add("a quarter of the load, for reading weights", clients / 4, output);
  add("twice the load, for large batches", 2 * clients, output);
  add("short replies, for the time of prompts", clients / 4, std::min(output, kShortReply));
  return all;
}

// Each pool's shares of TPOT, and then of TTFT.
using PoolTerms = std::vector<TermValues>;

void add_figures_of(const Result& result, std::vector<PoolTerms>& figures) {
  const std::vector<PoolShares> shares = term_shares(result);
  for (const TermValues PoolShares::*member : {&PoolShares::tpot, &PoolShares::ttft}) {
    PoolTerms& pools = figures.emplace_back();
    for (const PoolShares& pool : shares) pools.push_back(pool.*member);
  }
}

Result simulate_benchmark(Scenario scenario, const Benchmark& benchmark) {
  scenario.workload = from_json_text<Workload>(fmt::format(
      R"({{"concurrency": {}, "requests": {}, "input_tokens": {}, "output_tokens": {}}})",
      benchmark.clients, 2 * benchmark.clients, benchmark.input_tokens, benchmark.output_tokens));
  scenario.faults = {};
  scenario.deployment.cold_start.reset();
  scenario.fidelity = Fidelity::kFast;
  return simulate_briefly(scenario);
}

// After a benchmark's two figures, from row `first` on, have been measured.
Eigen::MatrixXd after_measuring(Eigen::MatrixXd covariance, Eigen::Index first, double variance) {
  constexpr std::array kScatters{0.06, 0.07};  // of TPOT and TTFT, as the fit takes them
  for (const double scatter : kScatters) {
    const Eigen::VectorXd with = covariance.col(first);
    covariance -= with * with.transpose() / (with[first++] + scatter * scatter / variance);
  }
  return covariance;
}

std::string command_for(const Benchmark& benchmark, const Deployment& deployment) {
  const std::string load = fmt::format(
      "--dataset-name random --random-input-len {} --random-output-len {} \\\n  --max-concurrency "
      "{} --num-prompts {}",
      benchmark.input_tokens, benchmark.output_tokens, benchmark.clients, benchmark.requests);
  // A seed of its own keeps a run from hitting the prefix cache that the one before it filled.
  const int seed = benchmark.clients + benchmark.output_tokens;
  if (deployment.engine == Engine::kSglang) {
    const bool renamed = !engine_release(deployment).version.starts_with('0');
    return fmt::format(
        "python3 -m {} --backend sglang --base-url \"$URL\" --model \"$MODEL\" \\\n  {} "
        "--random-range-ratio 1 --seed {} --output-file {}",
        renamed ? "sglang.benchmark.server_traffic" : "sglang.bench_serving", load, seed,
        benchmark.result_file);
  }
  return fmt::format(
      "vllm bench serve --backend openai --base-url \"$URL\" --model \"$MODEL\" \\\n  {} "
      "--ignore-eos --seed {} \\\n"
      "  --metadata dataset_name=random --save-result --result-filename {}",
      load, seed, benchmark.result_file);
}

}  // namespace

// The first is at the scenario's own load, which needs nothing carried over. Each further one takes
// away most of the doubt that is left in the scenario's TPOT and TTFT.
std::vector<Benchmark> advise_benchmarks(const Scenario& resolved) {
  constexpr std::size_t kAdvised = 3;
  resolved.require(!resolved.model.vision, "model",
                   "the benchmarks serve only language models; choose one of those");
  const Result result = simulate_briefly(resolved);
  resolved.require(result.requests.completed > 0, "workload",
                   "has no request that can be served; see moesim run");
  std::vector<Benchmark> candidates;
  std::vector<PoolTerms> figures;
  add_figures_of(result, figures);
  for (const Benchmark& each : candidates_for(result)) {
    const Result tried = simulate_benchmark(resolved, each);
    if (tried.requests.completed == 0) continue;
    add_figures_of(tried, figures);
    candidates.push_back(each);
  }
  const auto count = static_cast<Eigen::Index>(figures.size());
  Eigen::MatrixXd covariance =
      Eigen::MatrixXd::NullaryExpr(count, count, [&](Eigen::Index a, Eigen::Index b) {
        double sum = 1e-12;
        for (std::size_t pool = 0; pool < figures[a].size(); ++pool)
          sum += term_covariance(figures[a][pool], figures[b][pool]);
        return sum;
      });
  const Eigen::Vector2d at_first = covariance.diagonal().head<2>();
  const double variance =
      std::max(1e-4, step_variance(circumstances_of(resolved), evidence_of(resolved.deployment)));
  std::vector<Eigen::Index> left(candidates.size());
  std::iota(left.begin(), left.end(), 0);
  std::vector<Benchmark> advised;
  while (advised.size() < kAdvised && !left.empty()) {
    const Eigen::Index best =
        advised.empty() ? 0 : std::ranges::min(left, {}, [&](Eigen::Index each) -> double {
          return after_measuring(covariance, 2 + 2 * each, variance)
              .diagonal()
              .head<2>()
              .cwiseQuotient(at_first)
              .sum();
        });
    covariance = after_measuring(covariance, 2 + 2 * best, variance);
    std::erase(left, best);
    Benchmark& added = advised.emplace_back(candidates[best]);
    added.result_file = fmt::format("bench-{}.json", advised.size());
    added.command = command_for(added, resolved.deployment);
  }
  return advised;
}

}  // namespace moesim::detail
