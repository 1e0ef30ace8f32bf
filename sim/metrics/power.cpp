#include "sim/metrics/power.hpp"

#include <algorithm>

namespace moesim::detail {
namespace {

// Shares of the way from idle_w to busy_w, fitted to the draw in 61 published runs on H100, B200
// and MI355X (docs/data.md). Between kernels, and in collectives, a GPU draws little more than when
// idle.
constexpr double kWhileWorking = 1.33;
constexpr double kWhileWaiting = 0.17;

double power_in(std::size_t index) {
  using enum term::Index;
  constexpr std::array kWorking{kWeights,     kExpertWeights, kCacheReads,    kDecodeAttention,
                                kActivations, kDenseCompute,  kExpertCompute, kPromptAttention};
  return std::ranges::count(kWorking, index) > 0 ? kWhileWorking : kWhileWaiting;
}

}  // namespace

double power_in_steps(const StepTerms& terms, const Gpu& gpu) {
  double time = 0;
  double energy = 0;
  for (std::size_t i = 0; i < terms.size(); ++i) {
    time += terms[i];
    energy += terms[i] * power_in(i);
  }
  if (time <= 0 || gpu.busy_w <= gpu.idle_w) return 1;
  const double most = (std::max(gpu.max_w, gpu.busy_w) - gpu.idle_w) / (gpu.busy_w - gpu.idle_w);
  return std::min(energy / time, most);
}

double mean_gpu_watts(const Result& result) {
  const Scenario& scenario = result.scenario;
  double watts = 0;
  for (const auto& each : pools_of(scenario.deployment)) {
    const Gpu gpu = scenario.measured_cluster(*each.pool).node.gpu;
    for (const ReplicaResult& replica : result.replicas) {
      if (replica.pool != each.name) continue;
      watts += replica.gpus * (gpu.idle_w + replica.power_share * (gpu.busy_w - gpu.idle_w));
    }
  }
  return watts / gpus_in_use(scenario.deployment);
}

}  // namespace moesim::detail
