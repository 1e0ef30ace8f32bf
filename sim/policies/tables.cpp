#include "sim/policies/tables.hpp"

#include <algorithm>

#include "sim/policies.hpp"

namespace moesim::detail {

using MakeBalancing = std::unique_ptr<BalancingPolicy>();
using MakeBatching = std::unique_ptr<BatchingPolicy>();

// Each is in the file of its name.
MakeBalancing make_least_loaded, make_round_robin, make_random, make_cache_aware,
    make_fewest_requests, make_sticky, make_power_of_two, make_weighted_score, make_kv_cost;
MakeBatching make_decode_first, make_prefill_first, make_no_evict;

namespace {

constexpr auto kBalancingRows = std::to_array<PolicyRow<BalancingPolicy, Balancer>>({
    {"least_loaded", "The fewest queued tokens, then the fewest requests", make_least_loaded,
     Balancer::kLeastLoaded},
    {"round_robin", "Each in turn", make_round_robin, Balancer::kRoundRobin},
    {"random", "Any, at random", make_random, Balancer::kRandom},
    {"cache_aware", "The longest cached prefix, among those not overloaded", make_cache_aware,
     Balancer::kCacheAware},
    {"fewest_requests", "The fewest waiting and running requests", make_fewest_requests,
     Balancer::kFewestRequests},
    {"sticky", "The one that took the session's last turn", make_sticky},
    {"power_of_two", "Of two at random, the one with fewer requests", make_power_of_two},
    {"weighted_score", "The best score for cached prefix, queue and free KV (llm-d)",
     make_weighted_score},
    {"kv_cost", "The fewest tokens to compute and to hold (Dynamo)", make_kv_cost},
});

constexpr auto kBatchingRows = std::to_array<PolicyRow<BatchingPolicy, Batching>>({
    {"decode_first", "Running requests first, then prompts; the newest is preempted (vLLM)",
     make_decode_first, Batching::kDecodeFirst},
    {"prefill_first",
     "Prompts run alone, before any decode; the least advanced is retracted (SGLang)",
     make_prefill_first, Batching::kPrefillFirst},
    {"no_evict", "A request starts only with memory for its whole reply (TensorRT-LLM)",
     make_no_evict, Batching::kNoEvict},
});

template <class Rows, class Value>
auto make_from(const Rows& rows, Value value) {
  const auto row = std::ranges::find(rows, value, &Rows::value_type::value);
  ensure(row != rows.end(), "a policy has no row in its table");
  return row->make();
}

}  // namespace

std::span<const PolicyRow<BalancingPolicy, Balancer>> balancing_policies() {
  return kBalancingRows;
}
std::span<const PolicyRow<BatchingPolicy, Batching>> batching_policies() { return kBatchingRows; }

std::unique_ptr<BalancingPolicy> make_policy(Balancer balancer) {
  return make_from(kBalancingRows, balancer);
}
std::unique_ptr<BatchingPolicy> make_policy(Batching batching) {
  return make_from(kBatchingRows, batching);
}

}  // namespace moesim::detail
