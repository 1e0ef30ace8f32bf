// Folds a run's many doubts about kernel timings into the one that matters.
#pragma once

#include "sim/result.hpp"

namespace moesim::detail {

// Moves them from `warnings` to `kernel_warnings`. In their place stands the one that bears on the
// largest share of a step, with that share.
void fold_kernel_warnings(Result& result);

}  // namespace moesim::detail
