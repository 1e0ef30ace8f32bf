#include "planning/highest_load.hpp"

#include <algorithm>
#include <cmath>

namespace moesim {
namespace {

constexpr double kLargestStep = 4;
constexpr double kHeaviestLoad = 1e5;
constexpr double kLightestLoad = 1e-4;
// With this many requests in the system on average they hardly ever overlap, so a lighter load
// would be no faster.
constexpr double kNearlyAlone = 0.02;

bool is_lightest(const Demand& demand, const Trial& trial) {
  if (demand.kind == Demand::Kind::kClients) return trial.load <= 1;
  return trial.load <= kLightestLoad ||
         trial.load * demand.turns * trial.result.latency_ms.e2e.mean / 1e3 < kNearlyAlone;
}

// Once a replayed trace arrives in less time than one request takes, speeding it up adds no load.
bool is_heaviest(const Trial& trial) {
  const double arrivals_s = static_cast<double>(trial.result.requests.arrived) / trial.load;
  return trial.load >= kHeaviestLoad ||
         (!trial.steady && trial.result.scenario.workload.replayed() &&
          arrivals_s < trial.result.latency_ms.e2e.mean / 1e3);
}

// A step stops at the demand's peak, so that whether a plan carries it is simulated, not inferred.
double stepped(const Demand& demand, double load, double ratio) {
  double next = load * ratio;
  if (demand.kind == Demand::Kind::kClients)
    next = ratio > 1 ? std::ceil(next) : std::max(1.0, std::floor(next));
  return (load - demand.peak) * (next - demand.peak) < 0 ? demand.peak : next;
}

}  // namespace

LoadEdge find_edge(Trials& trials, const Scenario& scenario, double guess, double step,
                   double resolution) {
  const Demand& demand = trials.demand();
  const bool whole = demand.kind == Demand::Kind::kClients;
  LoadEdge edge;
  double load = std::clamp(guess, kLightestLoad, kHeaviestLoad);
  if (whole) load = std::ceil(load);
  for (;; step = std::min(step * step, kLargestStep)) {
    Trial trial = trials.test(scenario, load);
    const bool holds = trial.holds;
    const bool last = holds ? is_heaviest(trial) : is_lightest(demand, trial);
    (holds ? edge.within : edge.beyond) = std::move(trial);
    if (!edge.within || !edge.beyond) {
      if (last) return edge;
      load = stepped(demand, load, holds ? step : 1 / step);
      continue;
    }
    const double low = edge.within->load;
    const double high = edge.beyond->load;
    if (high <= low * resolution * 1.001 || (whole && high - low <= 1)) return edge;
    load = whole ? std::floor((low + high) / 2) : std::sqrt(low * high);
  }
}

}  // namespace moesim
