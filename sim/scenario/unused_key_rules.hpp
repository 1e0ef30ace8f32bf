// The rules that find the keys of a scenario that have no effect, and what they share.
#pragma once

#include <fmt/core.h>

#include <algorithm>

#include "sim/result.hpp"

namespace moesim::detail {

// Gathers one sentence for each reason, naming every key that it applies to.
class UnusedKeys {
 public:
  struct Given {
    bool differs;  // from its default
    std::string_view key;
  };

  void when(bool holds, std::string_view reason, std::initializer_list<Given> keys) {
    if (!holds) return;
    std::string names;
    int count = 0;
    for (const Given& given : keys) {
      if (given.differs) names.append(count++ > 0 ? ", " : "").append(given.key);
    }
    if (count == 0) return;
    warnings.push_back(
        fmt::format("{} {} no effect: {}.", names, count > 1 ? "have" : "has", reason));
  }

  Warnings warnings;
};

template <class Test>
bool any_class(const Scenario& scenario, const Test& test) {
  return std::ranges::any_of(scenario.workload.all_classes(), test);
}

template <class Test>
bool every_pool(const Scenario& scenario, const Test& test) {
  return std::ranges::all_of(pools_of(scenario.deployment),
                             [&](const auto& each) { return test(*each.pool); });
}

inline bool limits_latency(const Slo& slo, std::string_view latency) {
  return std::ranges::any_of(slo.limits,
                             [&](const auto& limit) { return limit.first.starts_with(latency); });
}

void find_unused_in_model(const Scenario& scenario, UnusedKeys& unused);
void find_unused_in_vision(const Scenario& scenario, UnusedKeys& unused);
void find_unused_in_release(const Scenario& scenario, bool searching, UnusedKeys& unused);
void find_unused_in_routing(const Scenario& scenario, UnusedKeys& unused);
void find_unused_in_evidence(const Scenario& scenario, bool searching, UnusedKeys& unused);
void find_unused_in_layout(const Scenario& scenario, UnusedKeys& unused);

void find_unused_in_phase(const Result& result, UnusedKeys& unused);
void find_unused_in_prefixes(const Result& result, UnusedKeys& unused);
void find_unused_in_balancer(const Deployment& deployment, UnusedKeys& unused);
void find_unused_in_offload(const Result& result, UnusedKeys& unused);
void find_unused_in_workload(const Scenario& scenario, UnusedKeys& unused);

void find_unused_in_cost(const Scenario& scenario, bool searching, UnusedKeys& unused);
void find_unused_in_faults(const Result& result, UnusedKeys& unused);
void find_unused_in_run(const Result& result, UnusedKeys& unused);

}  // namespace moesim::detail
