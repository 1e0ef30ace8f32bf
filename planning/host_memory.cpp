#include "planning/host_memory.hpp"

#include <algorithm>
#include <cmath>

#include "planning/search/space.hpp"

namespace moesim::detail {
namespace {

// Judgements: below these, histories are few enough for the GPUs, or quick to compute again.
constexpr double kLongPrompt = 16384;  // tokens
constexpr double kMostlyRepeated = 0.5;
// Assumed: a usual server has 2 TB for 8 GPUs, and one that is bought can have twice that.
constexpr double kUsualGbPerGpu = 256;

std::vector<double> host_sizes_on_offer(const Scenario& scenario) {
  std::vector<double> sizes = planning_of(scenario).host_gb;
  std::ranges::sort(sizes);
  if (!sizes.empty() || scenario.deployment.kv_offload || !scenario.deployment.prefix_cache)
    return sizes;
  const Demand demand = survey_demand(scenario);
  const bool sessions = demand.turns > 1 || demand.traced_sessions;
  if (!sessions || demand.input_tokens.mean < kLongPrompt ||
      demand.repeated_share < kMostlyRepeated)
    return {};
  sizes = {0, kUsualGbPerGpu * scenario.cluster.node.gpus};
  if (!scenario.cost.rent_usd_per_gpu_hour) sizes.push_back(2 * sizes.back());
  return sizes;
}

// A plan with the wanted chance of meeting the SLO comes before any without.
std::pair<bool, double> rank_of(const Cheapest& found, double cost_factor = 1) {
  if (!found.best || !found.best->at_demand) return {true, INFINITY};
  return {found.by_node.front().confidence < found.confidence,
          cost_factor * found.best->at_demand->cash_flow.present_usd};
}

}  // namespace

Cheapest search_host_memory(const Scenario& scenario, const Progress& progress,
                            const PlanFinder& find) {
  constexpr double kSaving = 0.995;  // less than that is the chance in a run's power
  const std::vector<double> sizes = host_sizes_on_offer(scenario);
  if (sizes.empty()) return find(scenario, progress);
  Cheapest best;
  std::vector<HostMemoryOption> options;
  int simulations = 0;
  for (const double host_gb : sizes) {
    Scenario sized = scenario;
    KvOffload offload = scenario.deployment.kv_offload.value_or(KvOffload{});
    offload.host_gb = host_gb;
    sized.deployment.kv_offload = offload.any() ? std::optional(offload) : std::nullopt;
    const Cheapest found = find(sized, [&](double share) {
      if (progress)
        progress((share + static_cast<double>(options.size())) / static_cast<double>(sizes.size()));
    });
    simulations += found.simulations;
    options.push_back(
        {host_gb, found.by_node.empty() ? std::nullopt : std::optional(found.by_node.front())});
    if (!best.best || rank_of(found) < rank_of(best, kSaving)) best = found;
    if (!found.interrupted) continue;
    best.interrupted = true;
    break;
  }
  if (scenario.deployment.load_balancer == Balancer::kLeastLoaded) {
    best.warnings.emplace_back(
        "The load balancer knows nothing of caches, which makes long sessions dear. "
        "Try deployment.load_balancer weighted_score or sticky.");
  }
  best.by_host_memory = std::move(options);
  best.simulations = simulations;
  return best;
}

}  // namespace moesim::detail
