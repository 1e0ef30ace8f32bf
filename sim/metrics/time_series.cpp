#include "sim/metrics/time_series.hpp"

#include <algorithm>

namespace moesim {
namespace {

constexpr std::int64_t kMostIntervals = 128;

TimeSeries::Interval joined(const TimeSeries::Interval& a, const TimeSeries::Interval& b) {
  return {a.arrived + b.arrived,
          a.completed + b.completed,
          a.rejected + b.rejected,
          a.ttft_ms + b.ttft_ms,
          a.e2e_ms + b.e2e_ms,
          std::max(a.e2e_max_ms, b.e2e_max_ms),
          a.assignments + b.assignments,
          a.dropped + b.dropped,
          a.request_seconds + b.request_seconds,
          a.gpu_seconds + b.gpu_seconds};
}

}  // namespace

void TimeSeries::reach(Duration now) {
  while (now / width_ >= kMostIntervals) {
    intervals_.resize(kMostIntervals);
    for (std::size_t i = 0; i < kMostIntervals / 2; ++i)
      intervals_[i] = joined(intervals_[2 * i], intervals_[2 * i + 1]);
    intervals_.resize(kMostIntervals / 2);
    width_ *= 2;
  }
  intervals_.resize(now / width_ + 1);
  open_until_ = width_ * std::ssize(intervals_);
}

Series TimeSeries::finish(Duration end, int gpus) {
  at(end);
  const double width = in_seconds(width_);
  const auto ratio = [](double sum, double count) { return count > 0 ? sum / count : 0; };
  Series series{.interval_s = width};
  double in_system = 0;
  // A step counts where it starts. What does not fit there is carried on.
  double gpu_seconds = 0;
  double request_seconds = 0;
  for (const Interval& interval : intervals_) {
    in_system += interval.arrived - interval.completed - interval.rejected;
    gpu_seconds += interval.gpu_seconds;
    request_seconds += interval.request_seconds;
    const double fits = std::min(1.0, ratio(width * gpus, gpu_seconds));
    series.arrivals_per_s.push_back(interval.arrived / width);
    series.completions_per_s.push_back(interval.completed / width);
    series.rejections_per_s.push_back(interval.rejected / width);
    series.in_system.push_back(in_system);
    series.running.push_back(request_seconds * fits / width);
    series.ttft_mean_ms.push_back(ratio(interval.ttft_ms, interval.completed));
    series.e2e_mean_ms.push_back(ratio(interval.e2e_ms, interval.completed));
    series.e2e_max_ms.push_back(interval.e2e_max_ms);
    series.drop_rate.push_back(ratio(interval.dropped, interval.assignments));
    series.busy_share.push_back(gpu_seconds * fits / (width * gpus));
    gpu_seconds *= 1 - fits;
    request_seconds *= 1 - fits;
  }
  return series;
}

}  // namespace moesim
