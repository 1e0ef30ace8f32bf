// The ways to simulate that searches and fits need, beyond those of simulate.hpp.
#pragma once

#include <functional>

#include "sim/observer.hpp"
#include "sim/policies.hpp"
#include "sim/result.hpp"
#include "sim/steady/run_until.hpp"

namespace moesim::detail {

struct RunOptions {
  // Anything else holds the workload at its peak, whatever its own length.
  RunUntil until = RunUntil::kWorkloadEnds;
  // A trial begins with its sessions under way, and ends with its arrivals. Its latencies,
  // throughput and cost are then those of its window.
  bool trial = false;
  // Whether a run of its own length that cannot tell is followed by one that can: Result::long_run.
  bool looks_further = true;
  Policies policies;
  // Of an open loop, only the requests that begin from the first time to the second.
  std::optional<std::pair<Seconds, Seconds>> excerpt = {};
};

// Leaves out router health, and stops the run once `stopped` says so.
class Searcher : public Observer {
 public:
  explicit Searcher(std::function<bool()> stopped = {}) : stopped_(std::move(stopped)) {}

  bool keep_going(double /*progress*/) override { return !stopped_ || !stopped_(); }
  bool wants_health() const override { return false; }
  bool wants_details() const override { return false; }

 private:
  std::function<bool()> stopped_;
};

Result simulate_with(const Scenario& given, Observer& observer, const RunOptions& options);

// What simulate() does with this workload.
inline RunOptions usual_options(const Workload& workload) {
  return {workload.open_ended() ? RunUntil::kFiguresSettle : RunUntil::kWorkloadEnds};
}

}  // namespace moesim::detail
