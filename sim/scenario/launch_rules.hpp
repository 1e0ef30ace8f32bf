// Would the engine's release start this deployment? The result, the default layout, the remedies
// and the planner all ask here.
#pragma once

#include <string>
#include <vector>

#include "sim/scenario/engine_features.hpp"
#include "sim/scenario/launch_check.hpp"
#include "sim/scenario/memory.hpp"

namespace moesim::detail {

// Why the pool would not start, each with its fix; empty if it would. The pool has its defaults.
std::vector<std::string> launch_refusals(const PoolSetup& setup, const Model& served,
                                         const MemoryPlan& memory);
// Those that the hardware, the model and the layout give against its all_to_all.
std::vector<std::string> exchange_refusals(const PoolSetup& setup);
// Whether the release has that exchange, and none of those would stand against it in the pool.
bool can_exchange_by(AllToAll exchange, const Scenario& scenario, Pool pool);

// The longest request that the engine is started for: max_context_tokens, or else the model's whole
// context, cut to what the pool can run.
int context_limit(const PoolSetup& setup, const MemoryPlan& memory);

// A rank's tokens of KV, as the release's start-up log counts them.
std::int64_t kv_capacity_tokens(const PoolSetup& setup, const MemoryPlan& memory);

}  // namespace moesim::detail
