#pragma once

#include <string>

#include "sim/result.hpp"

namespace moesim {

// One screen, with the verdict first.
std::string run_text(const Result& result);

}  // namespace moesim
