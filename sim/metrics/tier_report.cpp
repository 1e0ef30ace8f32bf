#include "sim/metrics/tier_report.hpp"

#include <fmt/core.h>

#include <set>

namespace moesim::detail {
namespace {

void warn_of_tiers(const Scenario& scenario, Result& result) {
  const KvOffload offload = scenario.deployment.kv_offload.value_or(KvOffload{});
  for (std::size_t i = 1; i < result.kv_tiers.size(); ++i) {
    const KvTierResult& tier = result.kv_tiers[i];
    const KvTierResult& above = result.kv_tiers[i - 1];
    const bool own = tier.name != "store" && !offload.shared_in_node;
    if (own && offload.writes == KvWrites::kThrough && tier.capacity_gb <= above.capacity_gb) {
      result.warnings.push_back(
          fmt::format("The {} tier of KV ({:.0f} GB in all) is no larger than the {} tier ({:.0f} "
                      "GB), so it mostly holds "
                      "copies. Enlarge it, or set deployment.kv_offload.writes to write_back.",
                      tier.name, tier.capacity_gb, above.name, above.capacity_gb));
    }
    if (tier.skipped_gb > 0) {
      result.warnings.push_back(fmt::format(
          "The links to the {} tier of KV could not keep up, and {:.0f} GB were not written.",
          tier.name, tier.skipped_gb));
    }
  }
  constexpr double kRentedGbPerGpu = 256;  // assumed: a usual server has 2 TB for 8 GPUs
  const bool rents = scenario.cost.rent_usd_per_gpu_hour || scenario.cost.mix;
  if (rents && offload.host_gb > kRentedGbPerGpu * scenario.cluster.node.gpus) {
    result.warnings.emplace_back(
        "Rent is taken to cover kv_offload.host_gb, which is more memory than most rented nodes "
        "have.");
  }
}

}  // namespace

void report_kv_tiers(const World& world, const Fleet& fleet, Result& result) {
  if (!world.scenario.deployment.offloads_kv()) return;
  KvTierResult gpu{.name = "gpu", .hit_tokens = result.tokens.cached};
  std::array<KvTierResult, kKvTiers> below;
  std::set<const TierCache*> counted;
  for (const Replica& replica : fleet.replicas()) {
    gpu.capacity_gb += in_gb(replica.memory_plan().kv) * replica.pool().replica_gpus();
    for (const KvMemory& memory : replica.memories()) {
      result.counters.kv_recomputed_tokens += memory.tiers()->recomputed_tokens();
      for (const RankTiers::Level& level : memory.tiers()->levels()) {
        KvTierResult& tier = below[level.tier];
        tier.name = kKvTierNames[level.tier];
        if (counted.insert(level.cache.get()).second)
          tier.capacity_gb += in_gb(Bytes{1.0 * level.cache->capacity});
        tier.loaded_gb += in_gb(level.loaded);
        tier.written_gb += in_gb(level.written);
        tier.skipped_gb += in_gb(level.skipped);
      }
    }
  }
  result.kv_tiers.push_back(gpu);
  for (std::size_t index = 0; index < kKvTiers; ++index) {
    KvTierResult& tier = below[index];
    if (tier.name.empty()) continue;
    tier.hit_tokens = world.recorder.loaded_tokens()[index];
    tier.capex_usd = kv_storage_usd(world.scenario.cost,
                                    tier.name == "ssd" ? KvStorage{.ssd_gb = tier.capacity_gb}
                                                       : KvStorage{.host_gb = tier.capacity_gb});
    result.kv_tiers.front().hit_tokens -= tier.hit_tokens;
    result.kv_tiers.push_back(tier);
  }
  for (KvTierResult& tier : result.kv_tiers)
    tier.hit_rate = static_cast<double>(tier.hit_tokens) / std::max<double>(1, result.tokens.input);
  warn_of_tiers(world.scenario, result);
}

}  // namespace moesim::detail
