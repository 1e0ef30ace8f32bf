#include "sim/offload/tier_builder.hpp"

#include <algorithm>
#include <cmath>

#include "sim/execution/even_step.hpp"

namespace moesim::detail {
namespace {

std::vector<LinkId> path_from_tier(const Topology& topology, std::size_t tier, GpuId gpu) {
  if (kKvTierNames[tier] == "host") return topology.path_from_host(gpu);
  return kKvTierNames[tier] == "ssd" ? topology.path_from_ssd(gpu) : topology.path_from_store(gpu);
}

// A copy that starts in host memory does not cross the GPU's own link again.
std::vector<LinkId> way_back(std::vector<LinkId> path, bool from_host) {
  if (from_host) path.pop_back();
  std::ranges::reverse(path);
  std::ranges::transform(path, path.begin(), opposite);
  return path;
}

}  // namespace

PromptCost prompt_cost(const Scenario& resolved, const Model& served, const Pool& pool) {
  constexpr int kLongContext = 65536;  // tokens; about where agents' sessions are
  Warnings repeated;
  const EvenStep step = EvenStep::alone(resolved, served, pool, 1, repeated);
  const int tokens = pool.max_batch_tokens;
  const auto time_after = [&](int cached) {
    RankLoad load{.ranks = pool.dp};
    step.evaluator().context_operators().measure(
        {.chunks = {{nullptr, cached, tokens}}, .prompt_tokens = tokens}, load);
    return step({&load, 1}).time.total() / tokens;
  };
  const Seconds at_start = time_after(0);
  const Seconds per_pair = (time_after(kLongContext) - at_start) / kLongContext;
  return {std::max(Seconds{}, at_start - per_pair * tokens / 2), per_pair};
}

std::shared_ptr<TierCache> TierBuilder::cache_for(std::size_t tier, const KvOffload& offload,
                                                  const Pool& pool, std::span<const GpuId> gpus) {
  const bool store = kKvTierNames[tier] == "store";
  const double nodes = static_cast<double>(gpus.size()) / scenario_->node_of(pool).gpus;
  const auto made = [&](double times) {
    const Bytes size = gigabytes(offload.sizes_gb()[tier]) * times;
    return std::make_shared<TierCache>(TierCache{.capacity = std::llround(size.value)});
  };
  if (!store && (!offload.shared_in_node || nodes >= 1)) return made(nodes);
  std::shared_ptr<TierCache>& cache =
      shared_[{tier, store ? 0 : network_->topology().node_of(gpus[0])}];
  if (!cache) cache = made(1);
  return cache;
}

std::shared_ptr<RankTiers> TierBuilder::build(const Pool& pool, const MemoryPlan& memory,
                                              int replica, std::span<const GpuId> gpus) {
  const Deployment& deployment = scenario_->deployment;
  if (!deployment.offloads_kv()) return {};
  const KvOffload offload = deployment.kv_offload.value_or(KvOffload{});
  std::vector<RankTiers::Level> levels;
  for (std::size_t tier = 0; tier < kKvTiers; ++tier) {
    if (offload.sizes_gb()[tier] == 0) continue;
    RankTiers::Level level{.tier = tier,
                           .cache = cache_for(tier, offload, pool, gpus),
                           .latency = milliseconds(offload.latencies_ms()[tier])};
    for (const GpuId gpu : gpus) {
      level.read_paths.push_back(path_from_tier(network_->topology(), tier, gpu));
      level.write_paths.push_back(
          way_back(level.read_paths.back(), tier > 0 && offload.host_gb > 0));
    }
    levels.push_back(std::move(level));
  }
  if (!prompt_costs_.contains(&pool)) prompt_costs_[&pool] = prompt_cost(*scenario_, *model_, pool);
  // Assumed: KV that is still unwritten when the GPU has turned over its whole cache is lost.
  const RankTiers::Settings settings{
      replica, offload.writes, offload.layerwise.value_or(deployment.engine == Engine::kSglang),
      prompt_costs_[&pool], memory.kv};
  return std::make_shared<RankTiers>(std::move(levels), settings, *network_);
}

}  // namespace moesim::detail
