// The busiest links of a run, and who loaded them.
#pragma once

#include "sim/execution/fleet.hpp"
#include "sim/result.hpp"

namespace moesim::detail {

// Flows are counted link by link. Of collectives, each GPU is given its replica's average.
std::vector<LinkResult> busiest_links(const Network& network, const Fleet& fleet, Seconds duration);

}  // namespace moesim::detail
