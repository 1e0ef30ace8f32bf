#pragma once

#include "sim/scenario/scenario.hpp"

namespace moesim {

// These refuse, by name, settings that contradict others or could have no effect.
void check_against_model(const Scenario& scenario);
void check_against_layout(const Scenario& scenario);  // once the pools are resolved

}  // namespace moesim
