#include "sim/experts/locations.hpp"

#include <fmt/core.h>

#include <numeric>

#include "models/routing/popularity.hpp"

namespace moesim::detail {
namespace {

std::vector<ExpertLocations> locations_of(const Placement& placement, int experts, int ranks) {
  std::vector<ExpertLocations> locations;
  for (const auto& slots : placement)
    locations.push_back(ExpertLocations::of_slots(experts, slots, ranks));
  return locations;
}

std::vector<ExpertLocations> locations_in_file(const Scenario& scenario, const Pool& pool) {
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
  return locations_of(placement, model.experts.count, pool.ep);
}

}  // namespace

ExpertLocations::ExpertLocations(int count, std::span<const int> experts,
                                 std::span<const int> ranks)
    : first_(count + 1), ranks_(ranks.size()), stopped_(count) {
  for (const int expert : experts) ++first_[expert + 1];
  std::partial_sum(first_.begin(), first_.end(), first_.begin());
  std::vector<int> next = first_;
  for (std::size_t i = 0; i < experts.size(); ++i) ranks_[next[experts[i]]++] = ranks[i];
}

ExpertLocations ExpertLocations::of_slots(int count, std::span<const int> slots, int ranks) {
  std::vector<int> rank_of(slots.size());
  for (std::size_t slot = 0; slot < slots.size(); ++slot)
    rank_of[slot] = slot * ranks / slots.size();
  return {count, slots, rank_of};
}

std::vector<ExpertLocations> balanced_locations(const Scenario& scenario, const Pool& pool,
                                                const ExpertLoad& load) {
  const Experts& experts = scenario.model.experts;
  const PlacementSettings& placement = scenario.placement;
  const int nodes = ceil_div(pool.stage_gpus(), scenario.node_of(pool).gpus);
  const bool divides = experts.groups % nodes == 0 && pool.ep % nodes == 0;
  const bool relayed =
      pool.all_to_all == AllToAll::kDeepEp || pool.all_to_all == AllToAll::kDeepEpNormal;
  const int per_rank = (experts.count + placement.redundant_in(pool)) / pool.ep;
  const bool confined = divides && per_rank <= experts.count / nodes &&
                        placement.groups_within_nodes.value_or(relayed);
  const GpuGroups groups =
      confined ? GpuGroups{pool.ep, nodes, experts.groups} : GpuGroups{pool.ep};
  return locations_of(
      balance_experts({&load, 1}, groups, placement.redundant_in(pool), Effort::kQuick),
      experts.count, pool.ep);
}

std::vector<ExpertLocations> initial_locations(const Scenario& scenario, const Pool& pool,
                                               const ExpertLoad& load, Warnings& warnings) {
  const PlacementSettings& placement = scenario.placement;
  if (placement.policy == PlacementPolicy::kFile) return locations_in_file(scenario, pool);
  if (placement.policy == PlacementPolicy::kBalanced) {
    if (placement.counts.empty()) return balanced_locations(scenario, pool, load);
    return balanced_locations(scenario, pool,
                              read_shares(placement.counts, scenario.model, warnings));
  }
  // Extra copies repeat the first experts, as SGLang's do before it has any counts.
  const int count = scenario.model.experts.count;
  std::vector<int> experts(count + placement.redundant_in(pool));
  std::vector<int> dealt(experts.size());
  for (int copy = 0; copy < std::ssize(experts); ++copy) {
    experts[copy] = copy % count;
    dealt[copy] = (copy % count + copy / count) % pool.ep;
  }
  const ExpertLocations locations = placement.policy == PlacementPolicy::kRoundRobin
                                        ? ExpertLocations(count, experts, dealt)
                                        : ExpertLocations::of_slots(count, experts, pool.ep);
  return {load.size(), locations};
}

}  // namespace moesim::detail
