// How a caller follows a run: progress, requests, steps and transfers.
#pragma once

#include <span>

#include "sim/execution/step_time.hpp"
#include "sim/experts/outcome.hpp"
#include "sim/network/network.hpp"
#include "sim/scenario/deployment.hpp"
#include "sim/scheduling/sequence.hpp"

namespace moesim {

enum class Ending { kCompleted, kTooLong, kFailed, kCancelled, kTimedOut, kQueueFull };

struct StepRecord {
  const Pool* pool = nullptr;
  GpuId first_gpu = 0;
  Duration start{};
  StepTime time;
  LinkBytes sent;
  int tokens = 0;
  int prompt_tokens = 0;
  int requests = 0;
  std::span<const LayerDetail> layers;
  StepTime work;  // `time` without the hops and waits between pipeline stages
  std::span<const Duration> stage_ends;
};

// Lets a caller follow a run, which itself does no input or output. It changes no result, except
// by stopping the run or leaving out router health.
class Observer {
 public:
  virtual ~Observer() = default;

  // Called now and then with the share of the workload done.
  virtual bool keep_going(double /*progress*/) { return true; }
  virtual void ended(const Sequence& /*sequence*/, Ending /*ending*/, Duration /*now*/) {}

  // Router health is a third of a short run's time, so a search may leave it out of the result.
  virtual bool wants_health() const { return true; }

  // False promises that it watches no time, and reads no request's `block_hashes`. That is quicker.
  virtual bool wants_details() const { return true; }

  // Steps and flows are reported only at times that are watched. Each replica's steps come in
  // order, but may come after later steps of another replica.
  virtual bool watches(Duration /*time*/) const { return false; }
  virtual void stepped(const StepRecord& /*step*/) {}
  virtual void flowed(const Topology& /*topology*/, const Transfer& /*transfer*/,
                      Duration /*start*/, Duration /*end*/) {}
};

}  // namespace moesim
