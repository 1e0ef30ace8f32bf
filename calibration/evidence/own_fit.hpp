// Fits a user's own serving runs, one or many, on top of the published evidence.
#pragma once

#include "calibration/validation/engine_fit.hpp"

namespace moesim::detail {

struct OwnFit {
  OwnRuns own;
  EngineFit errors;  // it has no costs; and with one run, nothing is held out
};

// The runs' scenarios have no own runs yet. Throws InputError if none can be simulated.
OwnFit fit_own_runs(std::vector<MeasuredRun> runs, const Progress& progress = {});

// For each series, simulates the other runs after a fit to its middle one, by TPOT. Series of one
// run are left out.
Validation after_one_run(const Validation& before, const Progress& progress = {});

}  // namespace moesim::detail
