// Simulates a demand's traffic on a deployment at a chosen load, and says whether that holds.
#pragma once

#include <mutex>

#include "core/parallel.hpp"
#include "planning/demand.hpp"
#include "sim/result.hpp"

namespace moesim {

// Pressure is a figure divided by its limit in the SLO, so above 1 is a miss. This is a clear miss.
constexpr double kFarBeyondLimit = 1.25;

// One deployment at one load.
struct Trial {
  double load = 0;
  Result result;
  bool holds = false;   // it keeps up, within every limit that more load makes harder to meet
  double pressure = 0;  // value / limit of the tightest of those
  bool steady = true;   // false if the run had to end before it could tell
};

// Whether more load makes a limit harder to meet. It eases those on throughput and on a token's
// cost.
bool tightens_with_load(const SloCheck& check);

// The checks that a trial missed, with "overloaded" for a queue that keeps growing.
std::vector<SloCheck> missed_checks(const Trial& trial);

// Thrown by Trials once it has been told to stop.
struct SearchStopped : std::runtime_error {
  SearchStopped() : std::runtime_error("the search was stopped") {}
};

// Simulates one demand's traffic on any deployment. Safe to share between threads.
class Trials {
 public:
  // `expected` simulations make a full progress bar.
  Trials(Demand demand, Progress progress, int expected);

  // From now on, a simulation throws SearchStopped once `stopped` says so.
  void stop_when(std::function<bool()> stopped) { stopped_ = std::move(stopped); }

  void throw_if_stopped() const;

  const Demand& demand() const { return demand_; }
  int simulations() const;

  // Runs until its figures settle, or until it is clearly overloaded.
  Trial run(const Scenario& scenario, double load) { return run(scenario, load, false); }
  // The same, but ends as soon as it is clear whether the load holds.
  Trial test(const Scenario& scenario, double load) { return run(scenario, load, true); }
  // With the scenario's own workload, as `moesim run` would.
  Result run_as_written(const Scenario& scenario);

 private:
  Trial run(Scenario scenario, double load, bool gives_up);
  void count();

  Demand demand_;
  Progress progress_;
  int expected_;
  mutable std::mutex mutex_;
  int simulations_ = 0;
  std::function<bool()> stopped_;
};

// The scenario with its nth seed; the first is its own.
Scenario reseeded(Scenario scenario, int index);

// The share by which a real system's steps may be slower: the end of their 80% interval.
double profile_error(const Scenario& resolved);

// What stands for GPUs that are slower: this scenario, at the load times `load_factor`.
struct SlowedDown {
  Scenario scenario;
  double load_factor = 1;
};
SlowedDown slowed_down(Scenario scenario, const Demand& demand, double slowdown);

}  // namespace moesim
