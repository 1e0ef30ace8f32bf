#include "calibration/fitting/correction_fit.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>

namespace moesim::detail {
namespace {

constexpr int kGridColumns = KernelCorrection::kColumns;
// Judgements. A point of the grid is pulled to 0, and to each neighbour, as hard as by this many
// measurements; and no measurement asks for more than this logarithm.
constexpr double kPullToNone = 1;
constexpr double kPullToNeighbour = 0.5;
constexpr double kMostCorrection = 0.7;

using GridWeights = std::vector<std::pair<int, double>>;

// The points of the grid round a measurement, each with its weight in the interpolation.
GridWeights points_round(const FormulaError& each, int first_row, int rows) {
  const double y = KernelCorrection::row_of(each.inputs, each.outputs) - first_row;
  const double x = KernelCorrection::column_of(each.tokens);
  GridWeights points;
  for (const int row : {static_cast<int>(y), static_cast<int>(y) + 1}) {
    for (const int column : {static_cast<int>(x), static_cast<int>(x) + 1}) {
      const double weight = (1 - std::abs(y - row)) * (1 - std::abs(x - column));
      if (row < rows && column < kGridColumns && weight > 0)
        points.emplace_back(row * kGridColumns + column, weight);
    }
  }
  return points;
}

}  // namespace

// Least squares. A point that no measurement touches stays 0.
std::optional<KernelCorrection> fit_correction(std::span<const FormulaError> errors) {
  if (errors.empty()) return {};
  const auto row_of = [](const FormulaError& each) {
    return KernelCorrection::row_of(each.inputs, each.outputs);
  };
  const auto [least, most] = std::ranges::minmax(errors, {}, row_of);
  KernelCorrection correction{static_cast<int>(row_of(least))};
  const int rows = static_cast<int>(std::ceil(row_of(most))) - correction.first_row + 1;
  const int size = rows * kGridColumns;

  Eigen::MatrixXd normal = Eigen::MatrixXd::Zero(size, size);
  Eigen::VectorXd pull = Eigen::VectorXd::Zero(size);
  for (const FormulaError& each : errors) {
    const GridWeights points = points_round(each, correction.first_row, rows);
    for (const auto& [a, weight] : points) {
      pull[a] += each.weight * weight * std::clamp(each.error, -kMostCorrection, kMostCorrection);
      for (const auto& [b, other] : points) normal(a, b) += each.weight * weight * other;
    }
  }
  const Eigen::VectorXd touched = normal.diagonal();
  for (int a = 0; a < size; ++a) {
    normal(a, a) += kPullToNone;
    for (const int b : {(a + 1) % kGridColumns == 0 ? size : a + 1, a + kGridColumns}) {
      if (b >= size || touched[a] == 0 || touched[b] == 0) continue;
      normal(a, a) += kPullToNeighbour;
      normal(b, b) += kPullToNeighbour;
      normal(a, b) -= kPullToNeighbour;
      normal(b, a) -= kPullToNeighbour;
    }
  }
  const Eigen::VectorXd solved = normal.llt().solve(pull);
  for (const double value : solved) correction.percent.push_back(std::round(100 * value));
  if (std::ranges::all_of(correction.percent, [](double value) { return value == 0; })) return {};
  return correction;
}

}  // namespace moesim::detail
