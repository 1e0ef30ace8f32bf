// Scenario in, Result out.
#pragma once

#include "sim/observer.hpp"
#include "sim/policies.hpp"
#include "sim/result.hpp"

namespace moesim {

// Throws InputError if the scenario cannot run. Runs share nothing, so threads may each make one.
// A workload with no length runs until its figures settle, or until it is clearly overloaded.
Result simulate(const Scenario& scenario);
// The same, for searches and fits: `routing.health` is left at zero.
Result simulate_without_health(const Scenario& scenario);
Result simulate(const Scenario& given, Observer& observer);
// With a program's own policies. The result warns that its scenario alone would not repeat it.
Result simulate(const Scenario& scenario, const Policies& policies);
Result simulate(const Scenario& given, const Policies& policies, Observer& observer);

}  // namespace moesim
