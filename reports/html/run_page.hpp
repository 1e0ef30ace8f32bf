#pragma once

#include <string>

#include "sim/result.hpp"

namespace moesim {

std::string run_page(const Result& result);

}  // namespace moesim
