#pragma once

#include <string>

#include "calibration/validation/engine_fit.hpp"

namespace moesim {

std::string engine_fit_text(const EngineFit& fit, const Path& out);
std::string engine_fit_json(EngineFit fit, Path out, Warnings warnings);

}  // namespace moesim
