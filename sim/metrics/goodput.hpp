// Which requests were served well enough to count.
#pragma once

#include <cmath>
#include <string_view>

#include "sim/result.hpp"

namespace moesim::detail {

// For one request of a class.
struct RequestLimits {
  double ttft_ms = INFINITY;
  double tpot_ms = INFINITY;
  double e2e_ms = INFINITY;

  bool any() const { return std::isfinite(std::min({ttft_ms, tpot_ms, e2e_ms})); }
  bool allow(double ttft, double tpot, double e2e) const {
    return ttft <= ttft_ms && tpot <= tpot_ms && e2e <= e2e_ms;
  }
};

// For each latency, the loosest of the class's own limits, or else of those on all requests.
RequestLimits request_limits(const Slo& slo, std::string_view class_name);

struct GoodputSums {
  double judged = 0;  // requests that ended, and were not cancelled
  double good = 0;
  double good_tokens = 0;

  void add(const GoodputSums& other) {
    judged += other.judged;
    good += other.good;
    good_tokens += other.good_tokens;
  }
  // Nothing if none was judged.
  std::optional<Goodput> over(double seconds) const;
};

}  // namespace moesim::detail
