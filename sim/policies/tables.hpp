// The built-in policies by name. A scenario's choices, its help and its errors come from these
// tables.
#pragma once

#include <memory>
#include <span>

#include "sim/scenario/deployment.hpp"

namespace moesim {

class BalancingPolicy;
class BatchingPolicy;

namespace detail {

// What stands for a policy in a Scenario, if its enum has no name for it.
template <class Value>
constexpr Value value_named(std::string_view name) {
  unsigned hash = 0;
  for (const char letter : name) hash = hash * 31 + static_cast<unsigned char>(letter);
  return static_cast<Value>(hash >> 2 | 1U << 29);
}

template <class Policy, class Value>
struct PolicyRow {
  std::string_view name;
  std::string_view help;
  std::unique_ptr<Policy> (*make)();
  Value value = value_named<Value>(name);
};

std::span<const PolicyRow<BalancingPolicy, Balancer>> balancing_policies();
std::span<const PolicyRow<BatchingPolicy, Batching>> batching_policies();

std::unique_ptr<BalancingPolicy> make_policy(Balancer balancer);
std::unique_ptr<BatchingPolicy> make_policy(Batching batching);

}  // namespace detail
}  // namespace moesim
