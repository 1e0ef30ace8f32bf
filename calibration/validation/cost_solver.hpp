#pragma once

#include <functional>

#include "calibration/validation/sensitivity.hpp"

namespace moesim {

// The most likely costs, given the runs for which `used` holds and the belief that each number is
// near its `prior`. A number moves by a factor at each level: all engines, its engine, its release,
// and for experts its engine and format. So a release with few runs leans on the others. Costs
// that were already fitted also move all together, for a system that is slower or faster
// throughout.
CostsByRelease solve_costs(std::span<const MeasuredRun> runs, std::span<const Sensitivity> slopes,
                           const CostsByRelease& prior,
                           const std::function<bool(std::size_t)>& used);

}  // namespace moesim
