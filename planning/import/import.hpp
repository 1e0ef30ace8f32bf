// Makes a scenario from what a user already runs.
#pragma once

#include <string>
#include <vector>

#include "sim/scenario/scenario.hpp"

namespace moesim {

struct Imported {
  std::string text;  // of the scenario's file: only what the files gave, and what had to be assumed
  Scenario scenario;                     // resolved
  std::vector<std::string> unsimulated;  // flags that may affect speed
  Warnings warnings;
};

// `files` are launch scripts, configs and start-up logs; a benchmark's result, or two scrapes of
// Prometheus metrics, among them give the workload. `settings` ("key.path=value") come last.
Imported import_scenario(const std::vector<Path>& files,
                         const std::vector<std::string>& settings = {});

}  // namespace moesim
