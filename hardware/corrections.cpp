#include "hardware/corrections.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace moesim {

double KernelCorrection::row_of(int inputs, int outputs) {
  return std::log2(std::max(1.0, 1.0 * inputs * outputs));
}

// A double's bits are its logarithm, straight between powers of 2, and take no time to find.
double KernelCorrection::column_of(double tokens) {
  const auto bits = std::bit_cast<std::int64_t>(std::max(1.0, tokens));
  return static_cast<double>(bits - std::bit_cast<std::int64_t>(1.0)) * 0x1p-53;
}

void describe(Fields& fields, KernelCorrection& correction) {
  fields.integer({"first_row", "Its shapes have inputs x outputs of 2 to this power"},
                 correction.first_row, {0, 64});
  fields.numbers(
      {"percent", "100 x log(measured / formula), for 1, 4, 16 ... 262,144 tokens in each row"},
      correction.percent, {-200, 200});
  fields.check(correction.percent.size() % KernelCorrection::kColumns == 0, "percent",
               "must have 10 numbers for each row");
}

namespace detail {

CorrectionCurve::CorrectionCurve(const KernelCorrection& correction, int inputs, int outputs) {
  constexpr std::size_t kColumns = KernelCorrection::kColumns;
  const double at = KernelCorrection::row_of(inputs, outputs) - correction.first_row;
  for (std::size_t row = 0; row < correction.percent.size() / kColumns; ++row) {
    const double weight = std::max(0.0, 1 - std::abs(at - static_cast<double>(row)));
    for (std::size_t column = 0; column < kColumns; ++column)
      factors_[column] += weight * correction.percent[row * kColumns + column] / 100;
  }
  for (double& factor : factors_) factor = std::exp(factor);
}

double CorrectionCurve::operator()(double tokens) const {
  const double at =
      std::min<double>(KernelCorrection::column_of(tokens), KernelCorrection::kColumns);
  const int below = static_cast<int>(at);
  return factors_[below] + (at - below) * (factors_[below + 1] - factors_[below]);
}

}  // namespace detail
}  // namespace moesim
