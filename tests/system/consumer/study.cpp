#include <cstdio>

#include "sim/simulate.hpp"

// Prints the result of a scenario file.
int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const moesim::Result result = moesim::simulate(moesim::load_scenario(argv[1]));
  std::fputs(moesim::to_json_text(result).c_str(), stdout);
}
