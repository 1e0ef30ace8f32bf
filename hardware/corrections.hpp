// What measurements add to a kernel's formula: a small grid of factors over shapes and tokens.
#pragma once

#include <array>
#include <vector>

#include "core/fields.hpp"

namespace moesim {

// Row r is for shapes with inputs x outputs = 2^(first_row + r), and column c for 4^c tokens.
// Between them it is interpolated, and one step beyond the grid it has faded to nothing.
struct KernelCorrection {
  static constexpr int kColumns = 10;

  int first_row = 0;
  std::vector<double> percent;  // row by row: 100 x the logarithm of measured / formula

  static double row_of(int inputs, int outputs);
  static double column_of(double tokens);
};

void describe(Fields& fields, KernelCorrection& correction);

namespace detail {

// A correction at one shape.
class CorrectionCurve {
 public:
  CorrectionCurve() { factors_.fill(1); }
  CorrectionCurve(const KernelCorrection& correction, int inputs, int outputs);

  double operator()(double tokens) const;

 private:
  std::array<double, KernelCorrection::kColumns + 2> factors_{};  // the last two are 1
};

}  // namespace detail
}  // namespace moesim
