#include "calibration/evidence/folds.hpp"

#include <fmt/core.h>

#include <map>

#include "calibration/evidence/effect_solver.hpp"

namespace moesim::detail {
namespace {

constexpr int kMostFolds = 20;

// Quarters are named so that they sort by date, after the runs that have none.
std::string unit_of(const ObservedRun& run, const Scenario& scenario, HoldOut unit) {
  switch (unit) {
    case HoldOut::kSeries:
      return std::string(trait_value(run.traits[0], "series"));
    case HoldOut::kFamilies:
      return run.family;
    case HoldOut::kModels:
      return shape_of(scenario.model);
    case HoldOut::kGpus:
      return scenario.cluster.node.gpu.name;
    case HoldOut::kLaterReleases:
      return fmt::format("{:06}", engine_month(scenario.deployment).value_or(0) / 3);
  }
  invariant_broken("nothing is held out");
}

}  // namespace

std::vector<Fold> make_folds(const Validation& validation, std::span<const ObservedRun> runs,
                             HoldOut unit) {
  std::map<std::string, std::vector<const ObservedRun*>> by_unit;
  for (const ObservedRun& run : runs) {
    if (const std::optional<Scenario>& scenario = validation.rows[run.row].run.scenario)
      by_unit[unit_of(run, *scenario, unit)].push_back(&run);
  }
  if (by_unit.size() < 2) return {};
  const bool in_time = unit == HoldOut::kLaterReleases;
  std::vector<Fold> folds(in_time ? by_unit.size()
                                  : std::min<std::size_t>(kMostFolds, by_unit.size()));
  std::size_t next = 0;
  for (const auto& [name, members] : by_unit) {
    std::vector<const ObservedRun*>& held_out = folds[next++ % folds.size()].held_out;
    held_out.insert(held_out.end(), members.begin(), members.end());
  }
  for_each_index(folds.size(), [&](std::size_t index) {
    std::vector<const ObservedRun*> seen;
    for (std::size_t other = 0; other < (in_time ? index : folds.size()); ++other) {
      if (other != index)
        seen.insert(seen.end(), folds[other].held_out.begin(), folds[other].held_out.end());
    }
    folds[index].evidence = std::make_shared<Evidence>(Evidence{.groups = solve_effects(seen)});
  });
  return folds;
}

}  // namespace moesim::detail
