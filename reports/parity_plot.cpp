#include "reports/parity_plot.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "reports/wording.hpp"

namespace moesim {
namespace {

constexpr int kPanel = 330;  // pixels
constexpr int kMargin = 65;
constexpr int kSide = kPanel - kMargin - 15;
constexpr int kTop = 30;
constexpr std::array<std::string_view, kEngines.size()> kEngineColours{"#0072b2", "#d55e00",
                                                                       "#009e73", "#cc79a7"};

struct ParityPoint {
  double measured;  // logarithms to base 10
  double predicted;
  Engine engine;
};

std::vector<ParityPoint> parity_points(const Validation& validation,
                                       std::initializer_list<MetricIndex> metrics) {
  std::vector<ParityPoint> points;
  for (const ValidatedRun& row : validation.rows) {
    for (const MetricIndex metric : metrics) {
      const double measured = row.run.measured[metric].value_or(0);
      const double predicted = row.prediction.figures[metric].value_or(0);
      if (predicted <= 0 || !row.run.scenario) continue;
      points.push_back(
          {std::log10(measured), std::log10(predicted), row.run.scenario->deployment.engine});
      break;
    }
  }
  return points;
}

std::string parity_panel(const std::vector<ParityPoint>& points, std::string_view title,
                         std::string_view unit) {
  double low = points[0].measured;
  double high = low;
  for (const ParityPoint& point : points) {
    low = std::min({low, point.measured, point.predicted});
    high = std::max({high, point.measured, point.predicted});
  }
  low = std::floor(low);
  high = std::floor(high) + 1;
  const auto along = [&](double value) { return kSide * (value - low) / (high - low); };
  std::string svg = fmt::format(
      R"svg(<text x="{0}" y="-12" font-weight="bold">{1}</text><text x="{0}" y="{2}">measured, {3}</text>
<text transform="translate(-50 {0}) rotate(-90)">predicted, {3}</text>
<path d="M0 {4}L{4} 0" stroke="#444"/>
)svg",
      kSide / 2, title, kSide + 34, unit, kSide);
  for (int power = static_cast<int>(low); power <= high; ++power) {
    svg += fmt::format(
        R"(<path d="M{0:.0f} 0V{1}M0 {2:.0f}H{1}" stroke="#ddd"/><text x="{0:.0f}" y="{3}" font-size="10">{4}</text><text x="-4" y="{5:.0f}" font-size="10" text-anchor="end">{4}</text>)"
        "\n",
        along(power), kSide, kSide - along(power), kSide + 15, figure(std::pow(10, power)),
        kSide - along(power) + 3);
  }
  for (const ParityPoint& point : points) {
    svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5" fill="{}" opacity=".6"/>)",
                       along(point.measured), kSide - along(point.predicted),
                       kEngineColours[static_cast<std::size_t>(point.engine)]);
  }
  return svg;
}

}  // namespace

std::string parity_plot(const Validation& validation) {
  std::string body;
  int left = 0;
  const auto add = [&](std::initializer_list<MetricIndex> metrics, std::string_view title,
                       std::string_view unit) {
    const std::vector<ParityPoint> points = parity_points(validation, metrics);
    if (points.empty()) return;
    body += fmt::format("<g transform=\"translate({} {})\">\n{}\n</g>\n", left + kMargin, kTop,
                        parity_panel(points, title, unit));
    left += kPanel;
  };
  add({kTpotMean}, "Mean TPOT", "ms");
  add({kOutputRate, kInputRate}, "Throughput", "tokens/s");
  add({kTtftMean}, "Mean TTFT", "ms");
  for (std::size_t i = 0; i < kEngines.size(); ++i) {
    body +=
        fmt::format("<text x=\"{}\" y=\"{}\" fill=\"{}\" text-anchor=\"start\">&#9679; {}</text>\n",
                    kMargin + 8, kTop + 16 * (i + 1), kEngineColours[i], kEngines[i].name);
  }
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {} {}" font-family="sans-serif" font-size="12" text-anchor="middle">
<rect width="100%" height="100%" fill="white"/>
{}</svg>
)",
      std::max(left, kPanel) + 15, kPanel, body);
}

}  // namespace moesim
