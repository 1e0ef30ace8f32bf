// Deprecated: ExpertHomes is now ExpertLocations.
#pragma once

#include <vector>

#include "sim/experts/locations.hpp"

namespace moesim {

[[deprecated("simulate() places the experts")]] inline std::vector<detail::ExpertLocations>
initial_homes(const Scenario& scenario, const Pool& pool, const ExpertLoad& load,
              Warnings& warnings) {
  return detail::initial_locations(scenario, pool, load, warnings);
}

[[deprecated("use balance_experts()")]] inline std::vector<detail::ExpertLocations> balanced_homes(
    const Scenario& scenario, const Pool& pool, const ExpertLoad& load) {
  return detail::balanced_locations(scenario, pool, load);
}

}  // namespace moesim
