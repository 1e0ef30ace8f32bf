// Grows a plan that is too small, by replicas and nodes, until a simulation carries the peak.
#pragma once

#include "planning/assessment.hpp"

namespace moesim::detail {

// `plan` has its highest load. If its layout was searched, from the scenario `open`, so is that of
// the larger cluster.
Grown grow(Trials& trials, const Assessment& plan, const Scenario* open);

}  // namespace moesim::detail
