#pragma once

#include <limits>

#include "calibration/kernels/stages/stage.hpp"

namespace moesim::kernels {

constexpr double kWrong = std::numeric_limits<double>::infinity();

// The first, the last and random ones between; all, if they are few.
std::vector<int> sample_of(int count, int wanted = 8);

// Each is the format's worst rounding error (2^-8 and 2^-4), with room for the accumulator's.
double tolerance_of(Format output, Format input = Format::kBf16);

class ErrorMeter {
 public:
  void add(double got, double expected);
  void add(std::span<const double> got, std::span<const double> expected);
  double value() const;

 private:
  double missed_ = 0;
  double size_ = 0;
};

using RowReference = std::function<std::vector<double>(Device&, int row)>;

Stage row_stage(std::string name, Kernels kernels, const Tensor& output, RowReference reference);

// So that an array of indices or floats can be poisoned.
template <class T>
Tensor as_output(T* values, int count) {
  constexpr std::size_t kFloatBytes = sizeof(float);
  return {reinterpret_cast<char*>(values), Format::kFloat, count, sizeof(T) / kFloatBytes};
}

}  // namespace moesim::kernels
