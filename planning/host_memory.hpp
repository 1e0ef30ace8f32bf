// More GPUs, or more host memory for KV? The whole search is made once for each size of that tier.
#pragma once

#include "planning/cheapest.hpp"

namespace moesim::detail {

using PlanFinder = std::function<Cheapest(const Scenario&, const Progress&)>;

// The cheapest that `find` gives for any size on offer. Of equals, that with the least memory.
Cheapest search_host_memory(const Scenario& scenario, const Progress& progress,
                            const PlanFinder& find);

}  // namespace moesim::detail
