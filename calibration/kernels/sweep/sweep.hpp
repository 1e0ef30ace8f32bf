#pragma once

#include "calibration/kernels/sweep/plan.hpp"
#include "calibration/kernels/sweep/recorder.hpp"

namespace moesim::kernels {

// Checks and times every point of the plan that fits in its time, and writes the tables.
SweepSummary run_sweep(Device& device, const SweepPlan& plan, const Path& folder,
                       const Progress& progress);

}  // namespace moesim::kernels
