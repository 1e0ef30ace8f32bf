#include "models/routing/load_curves.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/statistics.hpp"

namespace moesim {

std::span<const EmbeddedFile> builtin_recorded_routing();

namespace detail {
namespace {

constexpr int kMostCurves = 12;
constexpr int kMostCurvePoints = 16;

// The ranks of a curve's points: the first few in a row, and then ever further apart.
std::vector<int> ranks_of_points(int points, int experts) {
  constexpr double kCrowding = 2.5;
  std::vector<int> ranks;
  for (int i = 0; i < points; ++i) {
    const double beyond = std::pow(1.0 * i / (points - 1), kCrowding) * (experts - points);
    ranks.push_back(experts >= points ? i + static_cast<int>(std::lround(beyond))
                                      : i * (experts - 1) / (points - 1));
  }
  return ranks;
}

}  // namespace

std::vector<LoadCurve> load_curves_of(const ExpertLoad& load) {
  ExpertLoad sorted = load;
  for (std::vector<double>& layer : sorted) {
    const double average = mean(layer);
    for (double& each : layer) each /= average;
    std::ranges::sort(layer, std::greater{});
  }
  std::ranges::stable_sort(sorted, {},
                           [](const auto& layer) { return coefficient_of_variation(layer); });
  const int layers = static_cast<int>(sorted.size());
  const int experts = static_cast<int>(sorted[0].size());
  const int count = std::min(kMostCurves, layers);
  std::vector<LoadCurve> curves(count);
  for (int curve = 0; curve < count; ++curve) {
    const int first = curve * layers / count;
    const int end = (curve + 1) * layers / count;
    for (const int rank : ranks_of_points(std::min(kMostCurvePoints, experts), experts)) {
      double sum = 0;
      for (int layer = first; layer < end; ++layer) sum += sorted[layer][rank];
      curves[curve].loads.push_back(std::round(100 * sum / (end - first)) / 100);
    }
  }
  return curves;
}

std::vector<double> loads_along(const LoadCurve& curve, int experts) {
  const std::vector<int> ranks = ranks_of_points(static_cast<int>(curve.loads.size()), experts);
  std::vector<double> loads(experts, curve.loads[0]);
  for (std::size_t i = 1; i < ranks.size(); ++i) {
    for (int rank = ranks[i - 1] + 1; rank <= ranks[i]; ++rank) {
      loads[rank] = std::lerp(curve.loads[i - 1], curve.loads[i],
                              1.0 * (rank - ranks[i - 1]) / (ranks[i] - ranks[i - 1]));
    }
  }
  return loads;
}

// Each file is named <family>-<hidden size>-<experts>.
std::optional<RoutingSettings> recorded_routing(const Model& model) {
  const Catalog recordings("recorded routing", builtin_recorded_routing());
  const std::string name = fmt::format("{}-{}-{}", model.family, model.hidden, model.experts.count);
  if (!recordings.contains(name)) return {};
  return recordings.load<RoutingSettings>(name);
}

}  // namespace detail
}  // namespace moesim
