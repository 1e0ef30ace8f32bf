#pragma once

#include "sim/observer.hpp"
#include "sim/result.hpp"

namespace moesim {

// Throws InputError if the scenario cannot run. Runs share nothing, so threads may each make one.
Result simulate(const Scenario& scenario);
Result simulate(const Scenario& given, Observer& observer);

}  // namespace moesim
