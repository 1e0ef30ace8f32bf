#include "sim/experts/placement.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/json.hpp"
#include "core/statistics.hpp"

namespace moesim {
namespace {

constexpr const char* kPlacementKey = "physical_to_logical_map";

std::vector<double> loads_by_gpu(const std::vector<int>& slots, const std::vector<double>& load,
                                 int gpus) {
  std::vector<int> copies(load.size());
  for (const int expert : slots) ++copies.at(expert);
  std::vector<double> totals(gpus);
  for (std::size_t slot = 0; slot < slots.size(); ++slot) {
    totals[slot * gpus / slots.size()] += load[slots[slot]] / copies[slots[slot]];
  }
  return totals;
}

std::vector<int> placement_row(const Json& row, const Place& place) {
  const auto is_expert = [](const Json& value) {
    return value.is_number() && value >= 0 && value < 65536 && value == value.get<int>();
  };
  if (!row.is_array() || row.empty() || !std::all_of(row.begin(), row.end(), is_expert)) {
    place.fail("must be a list of expert numbers, one for each slot");
  }
  return row.get<std::vector<int>>();
}

}  // namespace

double gpu_imbalance(const Placement& placement, const ExpertLoad& load, int gpus) {
  ensure(placement.size() == load.size(), "a placement and a load differ in layers");
  std::vector<double> ratios;
  for (std::size_t layer = 0; layer < load.size(); ++layer) {
    const std::vector<double> totals = loads_by_gpu(placement[layer], load[layer], gpus);
    const double most = *std::max_element(totals.begin(), totals.end());
    if (most > 0) ratios.push_back(most / mean(totals));
  }
  return mean(ratios);
}

Placement read_placement(const Path& file) {
  const Json document = read_json(file);
  const Place place = Place{file}.child(kPlacementKey);
  if (!document.contains(kPlacementKey) || !document[kPlacementKey].is_array() ||
      document[kPlacementKey].empty()) {
    place.fail("must be a list with a row for each layer; moesim place writes such a file");
  }
  Placement placement;
  for (const Json& row : document[kPlacementKey]) {
    const Place here = place.item(placement.size());
    placement.push_back(placement_row(row, here));
    if (row.size() != placement[0].size()) here.fail("must have as many slots as the first layer");
  }
  return placement;
}

std::string placement_text(const Placement& placement) {
  return fmt::format("{{\"{}\": [\n  {}\n]}}\n", kPlacementKey, fmt::join(placement, ",\n  "));
}

PlacementResult place_experts(const std::vector<Path>& counts, const GpuGroups& groups,
                              int redundant) {
  if (groups.nodes < 1 || groups.gpus % groups.nodes != 0) {
    throw InputError("--nodes", "must be 1 or more, and divide --gpus");
  }
  if (groups.expert_groups < 1) throw InputError("--groups", "must be 1 or more");
  std::vector<ExpertLoad> loads(counts.size());
  std::transform(counts.begin(), counts.end(), loads.begin(), read_counts);
  PlacementResult result{balance_experts(loads, groups, redundant, Effort::kThorough)};
  std::vector<int> in_order(loads[0][0].size());
  std::iota(in_order.begin(), in_order.end(), 0);
  const Placement contiguous(loads[0].size(), in_order);
  for (std::size_t i = 0; i < loads.size(); ++i) {
    result.scores.push_back({counts[i], gpu_imbalance(result.placement, loads[i], groups.gpus),
                             gpu_imbalance(contiguous, loads[i], groups.gpus)});
  }
  if (groups.expert_groups > 1 && !groups.confined()) {
    result.warnings.push_back(
        fmt::format("{} groups do not divide over {} nodes, so experts are "
                    "placed freely.",
                    groups.expert_groups, groups.nodes));
  }
  return result;
}

}  // namespace moesim
