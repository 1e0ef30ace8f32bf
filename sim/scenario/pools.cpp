#include "sim/scenario/pools.hpp"

#include <algorithm>

namespace moesim::detail {

ListedPool<const Pool> entry_pool(const Deployment& deployment) {
  const auto pools = pools_of(deployment);
  return *std::ranges::find_if(pools, &ListedPool<const Pool>::takes_arrivals);
}

bool hands_on_kv(const Deployment& deployment) {
  return entry_pool(deployment).role == Role::kPrefill;
}

int gpus_in_use(const Deployment& deployment) {
  int gpus = 0;
  for (const auto& each : pools_of(deployment)) gpus += each.pool->gpus();
  return gpus;
}

}  // namespace moesim::detail
