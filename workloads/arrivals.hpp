#pragma once

#include "workloads/workload.hpp"

namespace moesim {

// About 32 years, which leaves the nanosecond clock room to finish the work.
constexpr Seconds kLatestArrival{1e9};

// The times of open-loop arrivals. The first is 0.
class ArrivalClock {
 public:
  ArrivalClock(const Workload& workload, Rng rng);

  Seconds next();

 private:
  double unit_gap();
  double warp(double steady_s) const;

  double rate_per_s_;
  double burstiness_;
  std::optional<DailyCycle> cycle_;
  Rng rng_;
  double steady_s_ = 0;  // the next arrival's time if the rate never changed
};

}  // namespace moesim
