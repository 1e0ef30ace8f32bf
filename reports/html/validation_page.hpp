#pragma once

#include <string>

#include "calibration/validation/validate.hpp"

namespace moesim {

std::string validation_page(const Validation& validation);

}  // namespace moesim
