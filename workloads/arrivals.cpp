#include "workloads/arrivals.hpp"

#include <boost/random/gamma_distribution.hpp>
#include <cmath>
#include <numbers>
#include <utility>

namespace moesim {

ArrivalClock::ArrivalClock(const Workload& workload, Rng rng)
    : rate_per_s_(workload.rate_per_s.value_or(1)),
      burstiness_(workload.burstiness),
      cycle_(workload.daily_cycle),
      rng_(rng) {}

Seconds ArrivalClock::next() {
  return Seconds{warp(std::exchange(steady_s_, steady_s_ + unit_gap() / rate_per_s_))};
}

// Gamma with mean 1 and variance 1 / burstiness.
double ArrivalClock::unit_gap() {
  if (burstiness_ == 1) return rng_.exponential();
  return boost::random::gamma_distribution<>(burstiness_, 1 / burstiness_)(rng_);
}

// Time rescaling: solves the integral of rate / mean rate over [0, t] = steady_s for t. That is
// Kepler's equation, x + amplitude * sin(x) = mean, in the cycle's phase x. Between the peak and
// the root it only flattens, so Newton's method, started on that side, never overshoots.
double ArrivalClock::warp(double steady_s) const {
  if (!cycle_ || steady_s == 0) return steady_s;
  constexpr double kPi = std::numbers::pi;
  const double amplitude = cycle_->amplitude;
  const double radians_per_s = 2 * kPi / cycle_->period_s;
  const double start = -cycle_->peak_s * radians_per_s;
  const double target = steady_s * radians_per_s + start + amplitude * std::sin(start);
  const double within = std::remainder(target, 2 * kPi);
  double phase = within / (1 + amplitude);
  for (int round = 0; round < 64; ++round) {
    const double left = within - phase - amplitude * std::sin(phase);
    if (std::abs(left) < 1e-14) break;
    phase += left / (1 + amplitude * std::cos(phase));
  }
  return (target - within + phase - start) / radians_per_s;
}

}  // namespace moesim
