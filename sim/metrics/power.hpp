// What a GPU draws in its steps, which depends on what it waits for.
#pragma once

#include "sim/evidence/terms.hpp"
#include "sim/result.hpp"

namespace moesim::detail {

// Where the draw lies from the GPU's idle_w (0) to its busy_w (1). It may pass 1, up to max_w.
double power_in_steps(const StepTerms& terms, const Gpu& gpu);

// Over the whole run, and all the GPUs in use.
double mean_gpu_watts(const Result& result);

}  // namespace moesim::detail
