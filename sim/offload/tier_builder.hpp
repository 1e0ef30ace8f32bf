// Gives each attention rank its tiers of KV: its part of its node's, and the one store.
#pragma once

#include <map>

#include "sim/offload/rank_tiers.hpp"
#include "sim/scenario/memory.hpp"

namespace moesim::detail {

class TierBuilder {
 public:
  TierBuilder(const Scenario& resolved, const Model& served, Network& network)
      : scenario_(&resolved), model_(&served), network_(&network) {}

  // Null if the scenario offloads nothing.
  std::shared_ptr<RankTiers> build(const Pool& pool, const MemoryPlan& memory, int replica,
                                   std::span<const GpuId> gpus);

 private:
  std::shared_ptr<TierCache> cache_for(std::size_t tier, const KvOffload& offload, const Pool& pool,
                                       std::span<const GpuId> gpus);

  const Scenario* scenario_;
  const Model* model_;
  Network* network_;
  std::map<std::pair<std::size_t, int>, std::shared_ptr<TierCache>> shared_;  // by tier and node
  std::map<const Pool*, PromptCost> prompt_costs_;
};

PromptCost prompt_cost(const Scenario& resolved, const Model& served, const Pool& pool);

}  // namespace moesim::detail
