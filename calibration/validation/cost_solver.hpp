#pragma once

#include <functional>

#include "calibration/validation/sensitivity.hpp"

namespace moesim {

struct CostsByEngine {
  std::array<EngineCosts, kEngines.size()> all;

  EngineCosts& operator[](Engine engine) { return all[static_cast<std::size_t>(engine)]; }
  const EngineCosts& operator[](Engine engine) const {
    return all[static_cast<std::size_t>(engine)];
  }
  // Any for a run that has no scenario.
  const EngineCosts& of(const MeasuredRun& run) const {
    return (*this)[run.scenario ? run.scenario->deployment.engine : Engine::kVllm];
  }
};

// The most likely costs, given the runs for which `used` holds and the belief that each number is
// near its `prior`. A number moves by three factors: one that all engines share, one of its engine,
// and for experts one of its engine and format. So an engine with few runs leans on the others.
CostsByEngine solve_costs(std::span<const MeasuredRun> runs, std::span<const Sensitivity> slopes,
                          const CostsByEngine& prior, const std::function<bool(std::size_t)>& used);

}  // namespace moesim
