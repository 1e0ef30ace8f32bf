#pragma once

#include <string>

#include "planning/sweep/sweep.hpp"

namespace moesim {

std::string sweep_page(const SweepResult& sweep);

}  // namespace moesim
