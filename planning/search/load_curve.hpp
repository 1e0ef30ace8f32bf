// How one replica's latencies rise with its load, as estimated without a simulation.
#pragma once

#include <cmath>
#include <vector>

#include "planning/assurance.hpp"

namespace moesim::detail {

struct LoadPoint {
  double requests_per_s = 0;
  double clients = 0;  // requests in the replica, on average
  double tpot_ms = 0;  // mean
  // The greatest latency / limit, of the limits on TTFT and of the others.
  double ttft_pressure = 0;
  double token_pressure = 0;
};

// What is asked of one replica.
struct Duty {
  double load = 0;
  bool in_clients = false;  // or else in requests a second
  Handicap handicap = {};
  double most_tpot_ms = INFINITY;  // a limit on the mean, beside the SLO's
};

// From a request alone to saturation.
struct LoadCurve {
  std::vector<LoadPoint> points;

  // How many times as fast as estimated the steps must be, for the tightest latency to be
  // `pressure` times its limit. Steps that are s times as fast carry s times the rate, with every
  // latency s times shorter.
  double speed_for(const Duty& duty, double pressure = 1) const;
  // Where mean TPOT reaches the limit, or else at saturation. Nothing if even one request is
  // slower.
  std::optional<LoadPoint> at_tpot(double ms) const;
  LoadPoint at(const Duty& duty) const;
};

}  // namespace moesim::detail
