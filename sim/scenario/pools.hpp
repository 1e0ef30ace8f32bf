// A deployment's pools as one list, so that no other code needs to know which pools there can be.
#pragma once

#include <string_view>
#include <vector>

#include "sim/scenario/deployment.hpp"

namespace moesim {

// What a pool does with a request.
enum class Role {
  kWhole,
  kPrefill,       // and hands it on
  kDecode,        // once its KV has been transferred
  kPrefillAlone,  // and ends it
  kDecodeAlone,   // with its prompt taken as cached
};

namespace detail {

// `PoolType` is Pool or const Pool. The pool itself has the node type and the mesh of GPUs.
template <class PoolType>
struct ListedPool {
  std::string_view name;  // in results
  std::string_view key;   // in a scenario
  Role role;
  PoolType* pool;

  // Requests go to the one pool that takes them in. From there they may be handed on.
  bool takes_arrivals() const { return role != Role::kDecode; }
  Phase phase() const {
    if (role == Role::kWhole) return Phase::kBoth;
    return role == Role::kPrefill || role == Role::kPrefillAlone ? Phase::kPrefill : Phase::kDecode;
  }
};

// The main pool is first, and replicas and GPUs are numbered in this order. A new kind of pool is
// one more entry here. `DeploymentType` is Deployment or const Deployment.
template <class DeploymentType>
auto pools_of(DeploymentType& deployment) {
  Role main = Role::kWhole;
  if (deployment.phase == Phase::kPrefill) main = Role::kPrefillAlone;
  if (deployment.phase == Phase::kDecode) main = Role::kDecodeAlone;
  if (deployment.prefill) main = Role::kDecode;
  using PoolType = std::remove_reference_t<decltype((deployment.pool))>;
  std::vector<ListedPool<PoolType>> pools{{"main", "deployment", main, &deployment.pool}};
  if (deployment.prefill)
    pools.push_back({"prefill", "deployment.prefill", Role::kPrefill, &*deployment.prefill});
  return pools;
}

// The pool that takes requests in, and so computes their prompts.
ListedPool<const Pool> entry_pool(const Deployment& deployment);
// Whether requests, and their KV, move from one pool to another.
bool hands_on_kv(const Deployment& deployment);
int gpus_in_use(const Deployment& deployment);

}  // namespace detail
}  // namespace moesim
