#include <gtest/gtest.h>

#include <cmath>

#include "calibration/fitting/correction_fit.hpp"

namespace moesim {
namespace {

TEST(KernelCorrections, AreInterpolatedAndFadeOutsideTheirGrid) {
  KernelCorrection grid{20, std::vector<double>(KernelCorrection::kColumns)};
  grid.percent[2] = 40;  // at 16 tokens
  const auto factor = [&](int outputs, double tokens) {
    return detail::CorrectionCurve(grid, 1024, outputs)(tokens);
  };
  EXPECT_DOUBLE_EQ(factor(1024, 16), std::exp(0.4));
  EXPECT_DOUBLE_EQ(factor(1024, 32), (std::exp(0.4) + 1) / 2);
  EXPECT_NEAR(factor(1448, 16), std::exp(0.2), 1e-3);  // half an octave away
  for (const double tokens : {0.0, 4.0, 64.0, 1e12}) EXPECT_EQ(factor(1024, tokens), 1);
  for (const int outputs : {512, 2048}) EXPECT_EQ(factor(outputs, 16), 1);
}

// Nine measurements against a pull that is as strong as one.
TEST(KernelCorrections, AreShrunkAndLeaveAloneWhatWasNotTimed) {
  const std::vector<detail::FormulaError> errors(9, {1024, 1024, 16, 0.3});
  const KernelCorrection grid = detail::fit_correction(errors).value_or(KernelCorrection{});
  std::vector<double> expected(KernelCorrection::kColumns);
  expected[2] = 30 * 9 / 10.0;
  EXPECT_EQ(grid.first_row, 20);
  EXPECT_EQ(grid.percent, expected);
}

}  // namespace
}  // namespace moesim
