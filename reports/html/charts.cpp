#include "reports/html/charts.hpp"

#include <fmt/core.h>

#include <array>
#include <cmath>

#include "core/json.hpp"

namespace moesim {
namespace {

// Six digits are more than a chart can show.
std::string chart_number(double value) {
  return std::isfinite(value) ? fmt::format("{:.6g}", value) : "null";
}

template <class T, class Write>
std::string chart_list(const std::vector<T>& items, Write write) {
  std::string text;
  for (const T& item : items) text += (text.empty() ? "" : ",") + write(item);
  return "[" + text + "]";
}

std::string axis_json(const Axis& axis) {
  return fmt::format(R"({{"title":{},"log":{},"min":{},"max":{}}})", json_string(axis.title),
                     axis.logarithmic, chart_number(axis.min.value_or(NAN)),
                     chart_number(axis.max.value_or(NAN)));
}

std::string mark_json(const Mark& mark) {
  return fmt::format(R"({{"label":{},"value":{}}})", json_string(mark.label),
                     chart_number(mark.value));
}

std::string point_json(const Point& point) {
  const bool plain = point.label.empty() && point.link.empty() && !point.hollow;
  return fmt::format("[{},{}{}]", chart_number(point.x), chart_number(point.y),
                     plain ? ""
                           : fmt::format(",{},{},{}", json_string(point.label),
                                         json_string(point.link), point.hollow));
}

std::string curve_json(const Curve& curve) {
  constexpr std::array<std::string_view, 5> kStrokes{"line", "dashed", "both", "dots", "stars"};
  return fmt::format(R"({{"name":{},"stroke":"{}","points":{},"colour":{},"band":{}}})",
                     json_string(curve.name), kStrokes[static_cast<std::size_t>(curve.stroke)],
                     chart_list(curve.points, point_json), json_string(curve.colour),
                     chart_list(curve.band, point_json));
}

std::string bar_series_json(const BarSeries& series) {
  return fmt::format(R"({{"name":{},"values":{},"colours":{}}})", json_string(series.name),
                     chart_list(series.values, chart_number),
                     chart_list(series.colours, json_string));
}

}  // namespace

std::string chart_json(const Plot& plot) {
  return fmt::format(
      R"({{"kind":"plot","x":{},"y":{},"xMarks":{},"yMarks":{},"curves":{},"wide":{}}})",
      axis_json(plot.x), axis_json(plot.y), chart_list(plot.x_marks, mark_json),
      chart_list(plot.y_marks, mark_json), chart_list(plot.curves, curve_json), plot.wide);
}

std::string chart_json(const Bars& bars) {
  return fmt::format(
      R"({{"kind":"bars","axis":{},"labelTitle":{},"labels":{},"stacked":{},"marks":{},"series":{}}})",
      axis_json(bars.axis), json_string(bars.label_title), chart_list(bars.labels, json_string),
      bars.stacked, chart_list(bars.marks, mark_json), chart_list(bars.series, bar_series_json));
}

std::string chart_json(const HeatMap& map) {
  const auto row_json = [](const std::vector<double>& row) {
    return chart_list(row,
                      [](double ratio) { return chart_number(std::round(100 * ratio) / 100); });
  };
  return fmt::format(
      R"({{"kind":"heat","rowTitle":{},"columnTitle":{},"ratioTitle":{},"ratios":{}}})",
      json_string(map.row_title), json_string(map.column_title), json_string(map.ratio_title),
      chart_list(map.ratios, row_json));
}

}  // namespace moesim
