#include "calibration/kernels/sweep/timing.hpp"

#include <algorithm>

#include "core/statistics.hpp"

namespace moesim::kernels {

Timing summarise(const std::vector<Seconds>& times, int turns) {
  std::vector<double> each(times.size());
  std::ranges::transform(times, each.begin(), [&](Seconds time) { return time.count() / turns; });
  const double median = quantile(each, 0.5);
  return {Seconds{median}, (quantile(each, 0.9) - quantile(each, 0.1)) / median};
}

Timing check_and_time(Device& device, const Turn& turn, int copies, Launch launch) {
  constexpr Seconds kRound = microseconds(500);  // starting a round is then under 1% of it
  constexpr Seconds kAllRounds = milliseconds(15);
  const double error = verify(device, turn(0));
  const Seconds once = std::max(device.time(kernels_of(turn(0)), 1, launch)[0], microseconds(2));
  const int turns = copies * static_cast<int>(std::ceil(kRound / (once * copies)));
  Kernels round;
  for (int i = 0; i < turns; ++i) {
    const Kernels more = kernels_of(turn(i));
    round.insert(round.end(), more.begin(), more.end());
  }
  const int repeats = static_cast<int>(std::clamp(kAllRounds / (once * turns), 5.0, 15.0));
  Timing timing = summarise(device.time(round, repeats, launch), turns);
  timing.error = error;
  return timing;
}

Timing check_and_time(Device& device, const Stage& only) {
  return check_and_time(
      device, [&](int /*turn*/) { return Stages{only}; }, 1);
}

}  // namespace moesim::kernels
