#include "sim/experts/homes.hpp"

#include <fmt/core.h>

#include <numeric>

#include "models/routing/popularity.hpp"

namespace moesim {
namespace {

std::vector<ExpertHomes> homes_of(const Placement& placement, int experts, int ranks) {
  std::vector<ExpertHomes> homes;
  for (const auto& slots : placement) homes.push_back(ExpertHomes::of_slots(experts, slots, ranks));
  return homes;
}

std::vector<ExpertHomes> homes_in_file(const Scenario& scenario, const Pool& pool) {
  const Model& model = scenario.model;
  const Placement placement = moe_rows(read_placement(scenario.placement.file), model);
  scenario.require(std::ssize(placement) == model.moe_layers(), "placement.file",
                   fmt::format("has {} layers, and the model has {} with experts; use a placement "
                               "of this model",
                               placement.size(), model.moe_layers()));
  for (std::size_t layer = 0; layer < placement.size(); ++layer) {
    std::vector<bool> held(model.experts.count);
    for (const int expert : placement[layer]) {
      scenario.require(expert >= 0 && expert < model.experts.count, "placement.file",
                       fmt::format("MoE layer {} names expert {}, and the model has {}; use a "
                                   "placement of this model",
                                   layer, expert, model.experts.count));
      held[expert] = true;
    }
    const auto missing = std::find(held.begin(), held.end(), false);
    scenario.require(missing == held.end(), "placement.file",
                     fmt::format("MoE layer {} has no slot for expert {}; give it one", layer,
                                 missing - held.begin()));
  }
  return homes_of(placement, model.experts.count, pool.ep);
}

}  // namespace

ExpertHomes::ExpertHomes(int count, std::span<const int> experts, std::span<const int> ranks)
    : first_(count + 1), ranks_(ranks.size()), stopped_(count) {
  for (const int expert : experts) ++first_[expert + 1];
  std::partial_sum(first_.begin(), first_.end(), first_.begin());
  std::vector<int> next = first_;
  for (std::size_t i = 0; i < experts.size(); ++i) ranks_[next[experts[i]]++] = ranks[i];
}

ExpertHomes ExpertHomes::of_slots(int count, std::span<const int> slots, int ranks) {
  std::vector<int> rank_of(slots.size());
  for (std::size_t slot = 0; slot < slots.size(); ++slot)
    rank_of[slot] = slot * ranks / slots.size();
  return {count, slots, rank_of};
}

std::vector<ExpertHomes> balanced_homes(const Scenario& scenario, const Pool& pool,
                                        const ExpertLoad& load) {
  const Experts& experts = scenario.model.experts;
  const PlacementSettings& placement = scenario.placement;
  const int nodes = ceil_div(pool.stage_gpus(), scenario.node_of(pool).gpus);
  const bool divides = experts.groups % nodes == 0 && pool.ep % nodes == 0;
  const bool relayed =
      pool.all_to_all == AllToAll::kDeepEp || pool.all_to_all == AllToAll::kDeepEpNormal;
  const int per_rank = (experts.count + placement.redundant_experts) / pool.ep;
  const bool confined = divides && per_rank <= experts.count / nodes &&
                        placement.groups_within_nodes.value_or(relayed);
  const GpuGroups groups =
      confined ? GpuGroups{pool.ep, nodes, experts.groups} : GpuGroups{pool.ep};
  return homes_of(balance_experts({&load, 1}, groups, placement.redundant_experts, Effort::kQuick),
                  experts.count, pool.ep);
}

std::vector<ExpertHomes> initial_homes(const Scenario& scenario, const Pool& pool,
                                       const ExpertLoad& load, Warnings& warnings) {
  const PlacementSettings& placement = scenario.placement;
  if (placement.policy == PlacementPolicy::kFile) return homes_in_file(scenario, pool);
  if (placement.policy == PlacementPolicy::kBalanced) {
    if (placement.counts.empty()) return balanced_homes(scenario, pool, load);
    return balanced_homes(scenario, pool, read_shares(placement.counts, scenario.model, warnings));
  }
  // Extra copies repeat the first experts, as SGLang's do before it has any counts.
  const int count = scenario.model.experts.count;
  std::vector<int> experts(count + placement.redundant_experts);
  std::vector<int> dealt(experts.size());
  for (int copy = 0; copy < std::ssize(experts); ++copy) {
    experts[copy] = copy % count;
    dealt[copy] = (copy % count + copy / count) % pool.ep;
  }
  const ExpertHomes homes = placement.policy == PlacementPolicy::kRoundRobin
                                ? ExpertHomes(count, experts, dealt)
                                : ExpertHomes::of_slots(count, experts, pool.ep);
  return {load.size(), homes};
}

}  // namespace moesim
