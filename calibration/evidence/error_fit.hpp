// Sets the widths of the intervals from the errors of runs that were held out.
#pragma once

#include "calibration/evidence/folds.hpp"

namespace moesim::detail {

// Fills in the evidence's sources and scatters. With too few runs it takes the published ones.
void fit_errors(const Validation& validation, std::span<const ObservedRun> runs, Evidence& evidence,
                const Progress& progress = {});

}  // namespace moesim::detail
