// Checks across a scenario's sections: settings that contradict others, or could have no effect.
#pragma once

#include "sim/scenario/scenario.hpp"

namespace moesim {

// Each throws an InputError that names the key.
void check_against_model(const Scenario& scenario);
void check_against_layout(const Scenario& scenario);  // once the pools are resolved

}  // namespace moesim
