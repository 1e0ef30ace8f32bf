// What a new profile does to a scenario.
#pragma once

#include "calibration/fitting/fit.hpp"

namespace moesim::detail {

ScenarioEffect effect_on(const Scenario& resolved, const Profile& profile);

// A small MoE model with the profile's engine: on 4 GPUs, or on 16 if the fabric is scaled.
Scenario example_on(const Cluster& cluster, const Profile& profile);

}  // namespace moesim::detail
