// Finds the effects of the serving evidence: a hierarchical model, at its most likely values.
#pragma once

#include <span>

#include "calibration/evidence/observations.hpp"

namespace moesim::detail {

// The groups that these runs belong to, with their effects. An effect is pulled to 0 by its level's
// spread, so a group with few runs stays near the wider groups that cover it.
std::vector<EvidenceGroup> solve_effects(std::span<const ObservedRun* const> runs);

}  // namespace moesim::detail
