// Turns "meets the SLO with this chance" into one simulation: of a system as slow as a real one may
// be at that chance, against limits that leave room for each figure's own scatter.
#pragma once

#include "planning/trials.hpp"

namespace moesim::detail {

// The standard deviations below which that share of a normal distribution lies.
double deviations_for(double chance);

// How a real system may be worse than its simulation.
struct Handicap {
  double slowdown = 1;  // on every step
  double ttft = 1;      // further factors on TTFT,
  double token = 1;     // and on the other latencies
};

// Standard deviations of logarithms.
struct Doubts {
  double steps = 0;
  double ttft = 0;  // the figures' own scatter: of the SLO's most doubtful limit
  double token = 0;

  Handicap at(double deviations) const;
};

Doubts doubts_of(const Scenario& resolved);

// The replicas of a pool that go down with one host, if the scenario's planning asks to survive
// that; otherwise 0.
int spare_replicas(const Scenario& scenario, int replica_gpus, const Node& node);

// If this meets its SLO, the scenario meets each limit of its own with that chance, and without its
// spare replicas. Each pool has more than those.
Scenario put_to_the_test(const Scenario& scenario, double chance);
// For a trial that takes a third of the time, and may err by a few percent of the load.
Scenario roughly(Scenario scenario);

bool meets_at_peak(Trials& trials, const Scenario& scenario, double chance);
// The greatest of a few chances, from 0.5 to 0.99, with which it meets the SLO at the peak. It is
// known to do so with `known`, which is returned if no greater one passes.
double chance_at_peak(Trials& trials, const Scenario& scenario, double known);

}  // namespace moesim::detail
