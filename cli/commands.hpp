#pragma once

#include <vector>

#include "cli/command.hpp"

namespace moesim {

// One file each.
Command inspect_command();

inline std::vector<Command> all_commands() { return {inspect_command()}; }

}  // namespace moesim
