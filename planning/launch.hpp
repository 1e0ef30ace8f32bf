// Writes the commands that start a simulated deployment on real GPUs, for its engine's release.
#pragma once

#include "core/error.hpp"
#include "sim/scenario/scenario.hpp"

namespace moesim {

// One run of a pool's command.
struct LaunchServer {
  int replica = 0;
  int host = 0;           // HOST0, HOST1 and so on, over the whole deployment
  std::string variables;  // assignments for a POSIX shell, to make before the command
};

// How to start one pool. moesim has not run these on GPUs.
struct Launch {
  std::string pool;  // "main", "prefill" or "decode"
  int replicas = 1;
  int nodes = 1;        // hosts, of each replica
  std::string command;  // for a POSIX shell, on each host of each replica
  std::vector<LaunchServer> servers = {};
  std::string router = {};  // in the last pool, if there is more than one replica to route to
};

// For a resolved scenario. A setting that has no flag adds a warning.
std::vector<Launch> launch_commands(const Scenario& scenario, Warnings& warnings);

void describe(Fields& fields, Launch& launch);

}  // namespace moesim
