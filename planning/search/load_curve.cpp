#include "planning/search/load_curve.hpp"

#include <algorithm>
#include <cmath>

namespace moesim::detail {
namespace {

constexpr double kLeastSpeed = 0.01;

double pressure_of(const LoadPoint& point, const Duty& duty) {
  return std::max({point.ttft_pressure * duty.handicap.ttft,
                   point.token_pressure * duty.handicap.token, point.tpot_ms / duty.most_tpot_ms});
}

// Where `measure` has that value, within the curve's ends.
LoadPoint point_where(const std::vector<LoadPoint>& points, double LoadPoint::*measure,
                      double value) {
  const auto after = std::ranges::lower_bound(points, value, {}, measure);
  if (after == points.begin()) return points.front();
  if (after == points.end()) return points.back();
  LoadPoint point = *(after - 1);
  const double share = (value - point.*measure) / ((*after).*measure - point.*measure);
  for (const auto each : {&LoadPoint::requests_per_s, &LoadPoint::clients, &LoadPoint::tpot_ms,
                          &LoadPoint::ttft_pressure, &LoadPoint::token_pressure})
    point.*each = std::lerp(point.*each, (*after).*each, share);
  return point;
}

}  // namespace

double LoadCurve::speed_for(const Duty& duty, double pressure) const {
  if (duty.in_clients) {
    // Clients beyond the last seat wait, and a search accepts little of that at any speed.
    const double crowding = duty.load / points.back().clients;
    const double speed = pressure_of(at(duty), duty) / pressure;
    return duty.handicap.slowdown *
           (crowding > 1 ? std::max(speed, 0.8) * crowding : std::max(speed, kLeastSpeed));
  }
  // Along the curve the speed that the rate needs falls, and that which the limits need rises.
  double rate_before = 0;
  double limits_before = 0;
  for (const LoadPoint& point : points) {
    const double rate = duty.load / point.requests_per_s;
    const double limits = pressure_of(point, duty) / pressure;
    if (limits >= rate) {
      const double gap = rate_before - limits_before;
      const double share = gap > 0 ? gap / (gap + limits - rate) : 1;
      return duty.handicap.slowdown * std::lerp(limits_before, limits, share);
    }
    rate_before = rate;
    limits_before = limits;
  }
  return duty.handicap.slowdown * rate_before;
}

std::optional<LoadPoint> LoadCurve::at_tpot(double ms) const {
  if (points.front().tpot_ms > ms) return {};
  return point_where(points, &LoadPoint::tpot_ms, ms);
}

LoadPoint LoadCurve::at(const Duty& duty) const {
  return point_where(points, duty.in_clients ? &LoadPoint::clients : &LoadPoint::requests_per_s,
                     duty.load);
}

}  // namespace moesim::detail
