#pragma once

#include "planning/cheapest.hpp"
#include "planning/compare.hpp"

namespace moesim {

std::string comparison_page(const Comparison& comparison);
std::string cheapest_page(const Cheapest& cheapest);

}  // namespace moesim
