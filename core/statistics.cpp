#include "core/statistics.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

namespace moesim {
namespace {

// A bin is a double's exponent and first nine mantissa bits: at most 0.2% wide.
constexpr int kBinShift = 52 - 9;

double bin_middle(std::uint64_t bin) {
  return std::bit_cast<double>((bin << kBinShift) | (std::uint64_t{1} << (kBinShift - 1)));
}

double sorted_quantile(std::span<const double> sorted, double share) {
  if (sorted.empty()) return 0;
  const double position = static_cast<double>(sorted.size() - 1) * share;
  const auto below = static_cast<std::size_t>(position);
  const std::size_t above = std::min(below + 1, sorted.size() - 1);
  return std::lerp(sorted[below], sorted[above], position - static_cast<double>(below));
}

}  // namespace

double mean(std::span<const double> values) {
  if (values.empty()) return 0;
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double coefficient_of_variation(std::span<const double> values) {
  const double centre = mean(values);
  if (centre == 0) return 0;
  double squares = 0;
  for (const double value : values) squares += (value - centre) * (value - centre);
  return std::sqrt(squares / static_cast<double>(values.size())) / centre;
}

double quantile(std::vector<double> values, double share) {
  std::sort(values.begin(), values.end());
  return sorted_quantile(values, share);
}

void Histogram::add(double value, double weight) {
  if (weight <= 0) return;
  weight_ += weight;
  sum_ += value * weight;
  min_ = std::min(min_, value);
  max_ = std::max(max_, value);
  if (value <= 0) {
    zeros_ += weight;
    return;
  }
  const std::uint64_t bin = std::bit_cast<std::uint64_t>(value) >> kBinShift;
  if (bin - first_bin_ >= bins_.size()) cover(bin);  // one below the first wraps round
  bins_[bin - first_bin_] += weight;
}

void Histogram::merge(const Histogram& other) {
  weight_ += other.weight_;
  sum_ += other.sum_;
  zeros_ += other.zeros_;
  min_ = std::min(min_, other.min_);
  max_ = std::max(max_, other.max_);
  if (other.bins_.empty()) return;
  cover(other.first_bin_);
  cover(other.first_bin_ + other.bins_.size() - 1);
  const std::size_t offset = other.first_bin_ - first_bin_;
  for (std::size_t i = 0; i < other.bins_.size(); ++i) bins_[offset + i] += other.bins_[i];
}

// Room below is made an octave at a time, since it moves every bin.
void Histogram::cover(std::uint64_t bin) {
  constexpr std::uint64_t kWithinOctave = (1 << 9) - 1;
  const std::uint64_t first = bin & ~kWithinOctave;
  if (bins_.empty()) first_bin_ = first;
  if (first < first_bin_) {
    bins_.insert(bins_.begin(), first_bin_ - first, 0.0);
    first_bin_ = first;
  }
  if (bin - first_bin_ >= bins_.size()) bins_.resize(bin - first_bin_ + 1);
}

double Histogram::quantile(double share) const {
  double remaining = weight_ * share - zeros_;
  if (weight_ == 0 || (zeros_ > 0 && remaining <= 0)) return 0;
  for (std::size_t i = 0; i < bins_.size(); ++i) {
    remaining -= bins_[i];
    if (remaining <= 0 && bins_[i] > 0) return std::clamp(bin_middle(first_bin_ + i), min_, max_);
  }
  return max_;
}

Summary Histogram::summary() const {
  return {mean(), quantile(0.5), quantile(0.95), quantile(0.99), max_};
}

void Distribution::add(double value) {
  histogram_.add(value);
  if (values_.size() <= kExactValues) values_.push_back(value);
}

std::vector<double> Distribution::quantiles(std::span<const double> shares) const {
  const bool exact = values_.size() <= kExactValues;
  std::vector<double> sorted = exact ? values_ : std::vector<double>{};
  std::sort(sorted.begin(), sorted.end());
  std::vector<double> found;
  for (const double share : shares) {
    found.push_back(exact ? sorted_quantile(sorted, share) : histogram_.quantile(share));
  }
  return found;
}

Summary Distribution::summary() const {
  const Summary whole = histogram_.summary();
  const std::vector<double> at = quantiles(std::array{0.5, 0.95, 0.99});
  return {whole.mean, at[0], at[1], at[2], whole.max};
}

}  // namespace moesim
