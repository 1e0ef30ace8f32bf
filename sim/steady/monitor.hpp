// Watches a run settle. It stands between the workload and the simulation, so that it sees the
// arrivals end, and can end them itself once the run has told what it was asked.
#pragma once

#include "sim/execution/request_router.hpp"
#include "sim/steady/run_until.hpp"
#include "sim/steady/window.hpp"
#include "workloads/endless.hpp"

namespace moesim::detail {

// False if, at this run's work for each request, a long run would take too long to tell.
bool long_run_is_affordable(const Result& result);

class SteadyStateMonitor final : public ForwardingSource {
 public:
  struct Settings {
    RunUntil until = RunUntil::kWorkloadEnds;
    bool filled = false;      // sessions are under way at time 0
    double trace_s = 0;       // the length of a replayed trace, if it is being repeated
    double checked_work = 0;  // of the run whose verdict this one checks
  };

  // What the run showed when its arrivals ended.
  struct Outcome {
    SteadyState steady;
    bool overloaded = false;
    bool conclusive = false;  // a longer run would not change the verdict
    double reply_s = 0;
  };

  SteadyStateMonitor(std::unique_ptr<RequestSource> source, const World& world, Settings settings);

  // Call before the first event.
  void watch(RequestRouter& request_router);
  // Call often. It looks at the run each time that it has grown by a quarter.
  void check() {
    if (world_->events.now() >= next_check_) look();
  }
  // Ends the arrivals, if they have not ended.
  void stop();
  bool stopped() const { return stopped_; }

  const Outcome& outcome() const { return outcome_; }
  // The simulation's effort so far, in steps of one rank. It stands for CPU time, but repeats.
  double work() const;

  std::optional<Request> next() override;
  std::optional<Request> after(const Request& ended, Duration now) override;
  std::optional<Request> also_after() override { return counted(inner_->also_after()); }
  double progress() const override;

 private:
  // Of the lengths of the requests that have arrived.
  struct Moments {
    double count = 0;
    double sum = 0;
    double squares = 0;

    void add(double value);
    double mean() const { return count > 0 ? sum / count : 0; }
    double variation() const;  // variance / mean squared
  };

  // The run so far.
  struct Status {
    Pace pace;
    WarmUp warm_up;
    SliceSums window;
    bool level = false;    // the backlog does not grow
    bool swamped = false;  // it clearly does
    double variability =
        0;              // of the work that arrives: its variance for each arrival / mean squared
    double needed = 0;  // arrivals, for the window's load to stand for the long run's
  };

  std::optional<Request> counted(std::optional<Request> request);
  void look();
  void conclude();
  Pace measure_pace(bool ending) const;
  Status assess(bool ending) const;
  bool queue_stands() const;
  bool queue_grows(const Status& status) const;
  double tolerance(const Status& status) const;
  double budget() const;
  bool has_told(const Status& status) const;
  bool verdict_is_clear(const Status& status, const SteadyState& steady) const;
  bool gives_up(const Status& status) const;

  const World* world_;
  Settings settings_;
  bool closed_loop_;
  SessionShape sessions_;
  RequestRouter* request_router_ = nullptr;
  int gpus_ = 0;
  double seats_ = 0;  // requests that the main pool can run at once
  Moments inputs_, outputs_;
  Duration next_check_ = Duration::max();
  double progress_ = 0;
  bool concluded_ = false;
  bool stopped_ = false;
  Outcome outcome_;
};

}  // namespace moesim::detail
