// Learns the serving evidence from measured runs, and tests it on runs that it has not seen.
#pragma once

#include "calibration/evidence/folds.hpp"
#include "calibration/validation/engine_fit.hpp"

namespace moesim {

struct EvidenceFit {
  detail::Evidence evidence;
  EngineFit errors;  // before, fitted, and with whole families held out; it has no costs
};

// From these runs alone, on top of the built-in engine costs.
EvidenceFit fit_evidence(std::vector<MeasuredRun> runs, const Progress& progress = {});

// Simulates each run under evidence that is fitted to the others, never to the published runs. All
// folds take the terms' shares from one simulation, and the widths of their intervals from the
// published evidence.
Validation hold_out(std::vector<MeasuredRun> runs, HoldOut unit, const Progress& progress = {});

}  // namespace moesim
