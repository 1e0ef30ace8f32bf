#include "sim/scenario/logged_capacity.hpp"

#include <cmath>

#include "sim/scenario/launch_rules.hpp"
#include "sim/scenario/memory.hpp"

namespace moesim::detail {

// The capacity rises with the memory, in steps of a block.
double extra_kv_gb(const Scenario& resolved, Pool pool, std::int64_t logged) {
  constexpr int kHalvings = 40;
  const Model model = served_model(resolved);
  double high = resolved.node_of(pool).gpu.memory_gb;
  double low = -high;
  pool.max_kv_tokens.reset();
  for (int i = 0; i < kHalvings; ++i) {
    pool.extra_kv_gb = (low + high) / 2;
    (kv_capacity_tokens({resolved, pool}, plan_memory(resolved, model, pool)) < logged ? low
                                                                                       : high) =
        pool.extra_kv_gb;
  }
  constexpr double kKilobytes = 1e6;
  return std::ceil(high * kKilobytes) / kKilobytes;
}

double estimated_kv_tokens(const Scenario& resolved) {
  Pool pool = resolved.deployment.pool;
  pool.extra_kv_gb = 0;
  return static_cast<double>(
      kv_capacity_tokens({resolved, pool}, plan_memory(resolved, served_model(resolved), pool)));
}

}  // namespace moesim::detail
