// What an image's tag, a comment or a log says in passing.
#pragma once

#include <string>

#include "sim/scenario/engine.hpp"

namespace moesim::detail {

// Each is empty if the text does not say.
std::string version_in(std::string_view notes, Engine engine);
// A node of the catalog.
std::string node_in(std::string_view notes);

}  // namespace moesim::detail
