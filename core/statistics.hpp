#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace moesim {

// These give 0 for no values.
double mean(std::span<const double> values);
double coefficient_of_variation(std::span<const double> values);
// Linear interpolation at (n - 1) * share, as NumPy does.
double quantile(std::vector<double> values, double share);

struct Summary {
  double mean = 0;
  double p50 = 0;
  double p95 = 0;
  double p99 = 0;
  double max = 0;
};

// Non-negative values in bounded memory: quantiles are within 0.1%, the mean and maximum exact.
class Histogram {
 public:
  void add(double value, double weight = 1);
  void merge(const Histogram& other);
  double weight() const { return weight_; }
  double mean() const { return weight_ > 0 ? sum_ / weight_ : 0; }
  double quantile(double share) const;
  Summary summary() const;

 private:
  void cover(std::uint64_t bin);

  std::vector<double> bins_;
  std::uint64_t first_bin_ = 0;
  double zeros_ = 0;
  double weight_ = 0;
  double sum_ = 0;
  double min_ = std::numeric_limits<double>::infinity();
  double max_ = 0;
};

// Exact quantiles while the values are few, and a Histogram's after that.
class Distribution {
 public:
  void add(double value);
  // One value for each share, in order.
  std::vector<double> quantiles(std::span<const double> shares) const;
  Summary summary() const;

 private:
  static constexpr std::size_t kExactValues = 1 << 15;
  std::vector<double> values_;
  Histogram histogram_;
};

}  // namespace moesim
