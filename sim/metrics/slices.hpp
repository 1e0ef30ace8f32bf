// A run cut into equal slices of time, so that any later part of it can be summarised afterwards.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/statistics.hpp"
#include "core/units.hpp"
#include "sim/metrics/goodput.hpp"

namespace moesim::detail {

// A request's tokens and latencies count in the slice in which it ends.
struct SliceSums {
  double arrived = 0;
  double openings = 0;  // arrivals that wait for no earlier turn
  double completed = 0;
  double rejected = 0;  // without the cancelled
  double cancelled = 0;
  double input_tokens = 0;
  double output_tokens = 0;
  double cached_tokens = 0;
  double assignments = 0;
  double dropped = 0;
  double gpu_seconds = 0;
  double request_seconds = 0;  // the integral of the requests in the system
  GoodputSums goodput;

  void add(const SliceSums& other);
};

struct ClassSlice {
  Histogram ttft_ms, tpot_ms, e2e_ms;
};

struct Slice : SliceSums {
  double waiting = 0;  // requests in a queue at its end
  Histogram ttft_ms, tpot_ms, itl_ms, e2e_ms, queue_ms;
  std::map<std::string, ClassSlice> classes;  // those that have limits of their own

  void append(const Slice& next);
};

SliceSums sums_of(std::span<const Slice> slices);
Slice joined(std::span<const Slice> slices);

// There are never more than 64: neighbours are then joined, and the width doubles.
class Slices {
 public:
  // `now` never goes back.
  Slice& at(Duration now) {
    if (now >= open_until_) close_until(now);
    return open_;
  }
  // It keeps its address when it is closed and a new one begins.
  Slice& open() { return open_; }
  std::span<const Slice> closed() const { return closed_; }
  Seconds width() const { return width_; }

  // `change` requests enter the system, or leave it if negative.
  void count_in_system(int change, Duration now);
  std::int64_t in_system() const { return in_system_; }
  // Asked for Slice::waiting.
  void gauge_queues_with(std::function<std::int64_t()> waiting) { waiting_ = std::move(waiting); }

 private:
  void close_until(Duration now);
  void integrate_until(Duration now);

  std::vector<Slice> closed_;
  Slice open_;
  Duration width_ = std::chrono::nanoseconds{1'953'125};  // doubles to whole seconds
  Duration open_until_ = width_;
  std::int64_t in_system_ = 0;
  Duration integrated_until_{};
  std::function<std::int64_t()> waiting_;
};

}  // namespace moesim::detail
