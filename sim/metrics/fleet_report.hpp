#pragma once

#include "sim/execution/dispatcher.hpp"
#include "sim/result.hpp"

namespace moesim {

// Adds what the replicas and their experts can tell: use, memory, loads, counters and cost. The
// recorder has reported already.
void report_fleet(const World& world, Dispatcher& dispatcher, const Siting& siting, Result& result);

}  // namespace moesim
