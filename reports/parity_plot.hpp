#pragma once

#include <string>

#include "calibration/validation/validate.hpp"

namespace moesim {

// Predicted against measured TPOT, throughput and TTFT, as an SVG image.
std::string parity_plot(const Validation& validation);

}  // namespace moesim
