#include <fmt/core.h>

#include <algorithm>

#include "sim/experts/balance_layer.hpp"

namespace moesim {
namespace {

constexpr int kMaxSlots = 65536;

void check_load_shapes(std::span<const ExpertLoad> loads) {
  ensure(!loads.empty() && !loads[0].empty(), "a placement needs a load");
  for (const ExpertLoad& load : loads) {
    const auto same_width = [&](const auto& row) { return row.size() == loads[0][0].size(); };
    if (load.size() == loads[0].size() && std::all_of(load.begin(), load.end(), same_width))
      continue;
    throw InputError(
        fmt::format("the counts are of different models: the first has {} layers of "
                    "{} experts, and another does not; give counts of one model",
                    loads[0].size(), loads[0][0].size()));
  }
}

void check_slots(int experts, const GpuGroups& groups, int redundant) {
  if (groups.gpus < 1 || groups.gpus > kMaxSlots || redundant > kMaxSlots - experts) {
    throw InputError("a placement needs 1 GPU or more, and at most 65,536 slots");
  }
  if (groups.nodes < 1 || (groups.confined() && groups.gpus % groups.nodes != 0)) {
    throw InputError(fmt::format("{} GPUs do not fill {} nodes evenly; change one of the two",
                                 groups.gpus, groups.nodes));
  }
  if (const int over = (experts + redundant) % groups.gpus; over != 0) {
    throw InputError(
        fmt::format("{} experts and {} redundant ones do not fill {} GPUs evenly; use "
                    "{} redundant experts",
                    experts, redundant, groups.gpus, redundant + groups.gpus - over));
  }
  if (groups.confined() && experts % groups.expert_groups != 0) {
    throw InputError(
        fmt::format("{} experts do not form {} equal groups; give the model's number "
                    "of groups",
                    experts, groups.expert_groups));
  }
  const int choices = groups.confined() ? experts / groups.nodes : experts;
  if ((experts + redundant) / groups.gpus > choices) {
    throw InputError(
        fmt::format("{} redundant experts would put an expert twice on one GPU; use "
                    "at most {}",
                    redundant, choices * groups.gpus - experts));
  }
}

// The experts, in node order: whole groups, balanced over the nodes as experts are over GPUs.
std::vector<int> experts_by_node(const LayerLoads& loads, const GpuGroups& groups) {
  const int group_size = static_cast<int>(loads[0].size()) / groups.expert_groups;
  LayerLoads totals(loads.size(), std::vector<double>(groups.expert_groups));
  for (std::size_t r = 0; r < loads.size(); ++r) {
    for (std::size_t e = 0; e < loads[r].size(); ++e) totals[r][e / group_size] += loads[r][e];
  }
  const int per_node = groups.expert_groups / groups.nodes;
  std::vector<int> experts;
  for (const int group : balance_layer(totals, groups.nodes, per_node, Effort::kThorough, 1)) {
    for (int i = 0; i < group_size; ++i) experts.push_back(group * group_size + i);
  }
  return experts;
}

std::vector<int> balance_within_nodes(const LayerLoads& loads, const GpuGroups& groups,
                                      int slots_per_gpu, Effort effort) {
  const std::vector<int> experts = experts_by_node(loads, groups);
  const std::size_t per_node = experts.size() / groups.nodes;
  std::vector<int> slots;
  for (std::size_t first = 0; first < experts.size(); first += per_node) {
    LayerLoads local(loads.size(), std::vector<double>(per_node));
    for (std::size_t r = 0; r < loads.size(); ++r) {
      for (std::size_t i = 0; i < per_node; ++i) local[r][i] = loads[r][experts[first + i]];
    }
    const int gpus = groups.gpus / groups.nodes;
    for (const int i : balance_layer(local, gpus, slots_per_gpu, effort, groups.nodes)) {
      slots.push_back(experts[first + i]);
    }
  }
  return slots;
}

}  // namespace

Placement balance_experts(std::span<const ExpertLoad> loads, const GpuGroups& groups, int redundant,
                          Effort effort) {
  check_load_shapes(loads);
  const auto experts = static_cast<int>(loads[0][0].size());
  check_slots(experts, groups, redundant);
  const int slots_per_gpu = (experts + redundant) / groups.gpus;
  Placement placement;
  for (std::size_t layer = 0; layer < loads[0].size(); ++layer) {
    LayerLoads rows;
    for (const ExpertLoad& load : loads) rows.push_back(load[layer]);
    placement.push_back(groups.confined()
                            ? balance_within_nodes(rows, groups, slots_per_gpu, effort)
                            : balance_layer(rows, groups.gpus, slots_per_gpu, effort, 1));
  }
  return placement;
}

}  // namespace moesim
