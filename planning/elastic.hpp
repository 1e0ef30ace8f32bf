// How much of a daily peak to own or reserve, and how much to rent by the hour.
#pragma once

#include "planning/assessment.hpp"

namespace moesim {

struct MixOption {
  NodeMix mix;
  Cost cost;
  double hourly_node_hours = 0;  // in a cycle
};

// What one cycle under the schedule gave.
struct SimulatedCycle {
  bool meets_slo = false;
  double usd_per_hour = 0;
  Latencies latency_ms;
};

struct ElasticPlan {
  Scenario scenario;  // one cycle, with its schedules and the cheapest mix
  int peak_nodes = 0;
  std::vector<MixOption> options;  // for each size of the base, from none to the peak's
  std::size_t cheapest = 0;
  std::optional<SimulatedCycle> simulated;  // absent if the cycle has too many requests
};

void describe(Fields& fields, ElasticPlan& plan);

namespace detail {

// `peak` carries the top of the cycle with that chance. Each lower load gets the fewest replicas
// that carry it with the same chance.
ElasticPlan plan_elastic(Trials& trials, const Scenario& peak, double confidence);

}  // namespace detail
}  // namespace moesim
