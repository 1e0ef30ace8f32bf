// The colours of purchase reports. A GPU has the same one on every chart of every page, and what is
// not a GPU has none of those.
#pragma once

#include <string>

#include "hardware/cluster.hpp"

namespace moesim::detail {

// Such as "#0072b2".
std::string colour_of(const Gpu& gpu);
// For the nth of some parts of a whole: greys and sands, alternately dark and light.
std::string neutral_colour(std::size_t index);

}  // namespace moesim::detail
