// Chooses the parallel layout for a cluster that is already given, as `moesim compare` needs.
#pragma once

#include "planning/trials.hpp"

namespace moesim {

struct FoundLayout {
  Scenario scenario;
  double load = 0;  // about its highest; 0 if no layout meets the SLO, and this one came nearest
};

// The layout of the scenario's cluster that carries the most load within the SLO. Throws
// InputError if none can run.
FoundLayout best_layout(Trials& trials, const Scenario& scenario);

}  // namespace moesim
