// Writes the engine's command line that starts a simulated deployment on real GPUs.
#pragma once

#include "core/error.hpp"
#include "sim/scenario/scenario.hpp"

namespace moesim {

// How to start one pool. The flags follow the engines' manuals; moesim has not run them.
struct Launch {
  std::string pool;  // "main", "prefill" or "decode"
  int replicas = 1;
  int nodes = 1;        // of each replica
  std::string command;  // for a POSIX shell, on each node of each replica
};

// For a resolved scenario. A setting that has no flag adds a warning.
std::vector<Launch> launch_commands(const Scenario& scenario, Warnings& warnings);

void describe(Fields& fields, Launch& launch);

}  // namespace moesim
