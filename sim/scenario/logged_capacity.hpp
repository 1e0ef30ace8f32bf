// The KV capacity that an engine's start-up log states, beside the one that moesim estimates.
#pragma once

#include <cstdint>

#include "sim/scenario/scenario.hpp"

namespace moesim::detail {

// The value of extra_kv_gb at which each of the pool's ranks holds the logged number of tokens.
double extra_kv_gb(const Scenario& resolved, Pool pool, std::int64_t logged);

// What a rank of the main pool would hold without extra_kv_gb.
double estimated_kv_tokens(const Scenario& resolved);

}  // namespace moesim::detail
