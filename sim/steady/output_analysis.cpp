#include "sim/steady/output_analysis.hpp"

#include <array>
#include <cmath>

#include "core/statistics.hpp"

namespace moesim::detail {

std::size_t mser_truncation(std::span<const double> series) {
  std::size_t best = 0;
  double least = INFINITY;
  for (std::size_t cut = 0; 2 * cut <= series.size() && cut < series.size(); ++cut) {
    const std::span<const double> rest = series.subspan(cut);
    const double centre = mean(rest);
    double squares = 0;
    for (const double value : rest) squares += (value - centre) * (value - centre);
    const double error = squares / static_cast<double>(rest.size() * rest.size());
    if (error >= least) continue;
    least = error;
    best = cut;
  }
  return best;
}

double slope(std::span<const double> series) {
  const double middle = (static_cast<double>(series.size()) - 1) / 2;
  double products = 0;
  double squares = 0;
  for (std::size_t i = 0; i < series.size(); ++i) {
    const double offset = static_cast<double>(i) - middle;
    products += offset * series[i];
    squares += offset * offset;
  }
  return squares > 0 ? products / squares : 0;
}

double batch_means_error(double whole, std::span<const double> batches) {
  // Student's t at 97.5%, from one degree of freedom on.
  static constexpr std::array<double, kMostBatches - 1> kStudent{12.706, 4.303, 3.182, 2.776,
                                                                 2.571,  2.447, 2.365};
  if (batches.size() < 2) return whole;
  double squares = 0;
  for (const double batch : batches) squares += (batch - whole) * (batch - whole);
  const auto count = static_cast<double>(batches.size());
  return kStudent.at(batches.size() - 2) * std::sqrt(squares / (count * (count - 1)));
}

}  // namespace moesim::detail
