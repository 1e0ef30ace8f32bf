// Reduces a run's many warnings about kernel timings to the one that matters most.
#pragma once

#include "sim/result.hpp"

namespace moesim::detail {

// Moves them from `warnings` to `kernel_warnings`. In their place stands the one that bears on the
// largest share of a step, with that share.
void fold_kernel_warnings(Result& result);

}  // namespace moesim::detail
