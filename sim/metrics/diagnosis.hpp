// Explains a finished run: finds its symptoms, such as a growing queue, and their causes.
#pragma once

#include <vector>

#include "sim/result.hpp"

namespace moesim {

// Names the cause of each symptom that the result shows. A healthy run has none.
std::vector<Finding> diagnose(const Result& result);

}  // namespace moesim
