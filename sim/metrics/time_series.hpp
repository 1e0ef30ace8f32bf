// The course of a run over time, for the result's series, in a bounded number of intervals.
#pragma once

#include <vector>

#include "sim/result.hpp"

namespace moesim {

// Sums over intervals of time. When they grow too many, neighbours are joined.
class TimeSeries {
 public:
  struct Interval {
    double arrived = 0;
    double completed = 0;
    double rejected = 0;
    double ttft_ms = 0;
    double e2e_ms = 0;
    double e2e_max_ms = 0;
    double assignments = 0;
    double dropped = 0;
    double request_seconds = 0;
    double gpu_seconds = 0;
  };

  // `now` never goes back.
  Interval& at(Duration now) {
    if (now >= open_until_) reach(now);
    return intervals_.back();
  }

  Series finish(Duration end, int gpus);

 private:
  void reach(Duration now);

  std::vector<Interval> intervals_;
  Duration width_ = std::chrono::microseconds{15625};  // doubles to whole seconds
  Duration open_until_{};
};

}  // namespace moesim
