// What a new profile does to a scenario.
#pragma once

#include "calibration/fitting/fit.hpp"

namespace moesim::detail {

ScenarioEffect effect_on(const Scenario& resolved, const Profile& profile);

// A small MoE model on four GPUs of the cluster, with the profile's engine.
Scenario example_on(const Cluster& cluster, const Profile& profile);

}  // namespace moesim::detail
