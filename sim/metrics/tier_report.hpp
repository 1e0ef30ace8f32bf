// Where the prefix hits came from, and what each tier of KV moved and costs.
#pragma once

#include "sim/execution/fleet.hpp"
#include "sim/result.hpp"

namespace moesim::detail {

// The recorder has reported already.
void report_kv_tiers(const World& world, const Fleet& fleet, Result& result);

}  // namespace moesim::detail
