#pragma once

#include "planning/cheapest.hpp"
#include "planning/compare.hpp"

namespace moesim {

std::string comparison_text(const Comparison& comparison);
std::string cheapest_text(const Cheapest& cheapest);

}  // namespace moesim
