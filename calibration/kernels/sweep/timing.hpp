#pragma once

#include "calibration/kernels/stages/stage.hpp"

namespace moesim::kernels {

struct Timing {
  Seconds median{};
  double spread = 0;  // (p90 - p10) / median
  double error = 0;   // against the reference
};

Timing summarise(const std::vector<Seconds>& times, int turns = 1);

// The stages of one call. Each turn uses another copy of the weights.
using Turn = std::function<Stages(int turn)>;

// Checks the first turn, and then times rounds that go through all the copies. Throws CheckFailed.
Timing check_and_time(Device& device, const Turn& turn, int copies, Launch launch = Launch::kGraph);
Timing check_and_time(Device& device, const Stage& only);

}  // namespace moesim::kernels
