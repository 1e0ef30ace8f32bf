// Chooses the few benchmarks of a deployment that would tell most about a scenario's latencies.
#pragma once

#include <string>
#include <vector>

#include "sim/scenario/scenario.hpp"

namespace moesim::detail {

struct Benchmark {
  std::string purpose;
  int clients = 1;
  int requests = 1;
  int input_tokens = 1;
  int output_tokens = 1;
  std::string result_file = {};
  std::string command = {};  // for a POSIX shell; it reads MODEL and URL
};

// The most telling first.
std::vector<Benchmark> advise_benchmarks(const Scenario& resolved);

}  // namespace moesim::detail
