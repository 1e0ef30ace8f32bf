// Whether a deployment would start on real GPUs.
#pragma once

#include <string>
#include <vector>

#include "sim/scenario/scenario.hpp"

namespace moesim {

struct LaunchCheck {
  bool possible = true;
  std::vector<std::string> reasons;
  std::string release;
};

// For a resolved scenario.
LaunchCheck check_launch(const Scenario& scenario);

void describe(Fields& fields, LaunchCheck& check);

}  // namespace moesim
