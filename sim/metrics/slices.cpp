#include "sim/metrics/slices.hpp"

#include <utility>

namespace moesim::detail {

void SliceSums::add(const SliceSums& other) {
  using Sums = SliceSums;
  for (const auto sum :
       {&Sums::arrived, &Sums::openings, &Sums::completed, &Sums::rejected, &Sums::cancelled,
        &Sums::input_tokens, &Sums::output_tokens, &Sums::cached_tokens, &Sums::assignments,
        &Sums::dropped, &Sums::gpu_seconds, &Sums::request_seconds}) {
    this->*sum += other.*sum;
  }
  goodput.add(other.goodput);
}

void Slice::append(const Slice& next) {
  add(next);
  waiting = next.waiting;
  for (const auto latency :
       {&Slice::ttft_ms, &Slice::tpot_ms, &Slice::itl_ms, &Slice::e2e_ms, &Slice::queue_ms}) {
    (this->*latency).merge(next.*latency);
  }
  for (const auto& [name, other] : next.classes) {
    for (const auto latency : {&ClassSlice::ttft_ms, &ClassSlice::tpot_ms, &ClassSlice::e2e_ms})
      (classes[name].*latency).merge(other.*latency);
  }
}

SliceSums sums_of(std::span<const Slice> slices) {
  SliceSums sums;
  for (const Slice& slice : slices) sums.add(slice);
  return sums;
}

Slice joined(std::span<const Slice> slices) {
  Slice whole;
  for (const Slice& slice : slices) whole.append(slice);
  return whole;
}

void Slices::count_in_system(int change, Duration now) {
  at(now);
  integrate_until(now);
  in_system_ += change;
}

void Slices::integrate_until(Duration now) {
  open_.request_seconds += static_cast<double>(in_system_) * in_seconds(now - integrated_until_);
  integrated_until_ = now;
}

void Slices::close_until(Duration now) {
  constexpr std::size_t kMostSlices = 64;
  const auto waiting = static_cast<double>(waiting_ ? waiting_() : 0);
  for (; now >= open_until_; open_until_ += width_) {
    integrate_until(open_until_);
    open_.waiting = waiting;
    closed_.push_back(std::exchange(open_, {}));
    if (closed_.size() < kMostSlices) continue;
    for (std::size_t i = 0; i < kMostSlices / 2; ++i) {
      Slice pair = std::move(closed_[2 * i]);
      pair.append(closed_[2 * i + 1]);
      closed_[i] = std::move(pair);
    }
    closed_.resize(kMostSlices / 2);
    width_ *= 2;
  }
}

}  // namespace moesim::detail
