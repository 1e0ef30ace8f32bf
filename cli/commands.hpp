#pragma once

#include <vector>

#include "cli/command.hpp"

namespace moesim {

// One file each.
Command catalog_command();
Command run_scenario_command();
Command compare_command();
Command plan_command();
Command frontier_command();
Command launch_command();
Command import_command();
Command sweep_command();
Command fit_command();
Command validate_command();
Command place_command();
Command inspect_command();
Command init_command();
Command schema_command();

inline std::vector<Command> all_commands() {
  return {run_scenario_command(), compare_command(), plan_command(),     frontier_command(),
          launch_command(),       sweep_command(),   inspect_command(),  catalog_command(),
          place_command(),        fit_command(),     validate_command(), import_command(),
          init_command(),         schema_command()};
}

}  // namespace moesim
