#pragma once

#include <string>

#include "sim/experts/placement.hpp"

namespace moesim {

// `out` is where the placement was saved.
std::string place_text(const PlacementResult& result, const Path& out, int redundant);
std::string place_json(PlacementResult result, Path out);

}  // namespace moesim
