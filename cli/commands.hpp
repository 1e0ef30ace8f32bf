#pragma once

#include <vector>

#include "cli/command.hpp"

namespace moesim {

// One file each.

inline std::vector<Command> all_commands() { return {}; }

}  // namespace moesim
