#pragma once

#include <optional>
#include <string>
#include <vector>

namespace moesim {

// What a page can draw. All names are plain text.

struct Axis {
  std::string title;  // with its unit, such as "Latency, ms"
  bool logarithmic = false;
  std::optional<double> min = {};  // by default, a linear y axis or a bar starts at 0
  std::optional<double> max = {};
};

struct Point {
  double x = 0;
  double y = 0;
  std::string label = {};  // shown under the pointer
  std::string link = {};   // the id of a folded part of the page, which a click opens
  bool hollow = false;
};

enum class Stroke { kLine, kDashed, kLineAndDots, kDots, kStars };

struct Curve {
  std::string name;
  std::vector<Point> points;
  Stroke stroke = Stroke::kLine;
  std::string colour = {};       // such as "#0072b2"; empty: the next of the usual ones
  std::vector<Point> band = {};  // the outline of its interval
};

// A labelled line across a chart, such as a limit. The axis grows to show it.
struct Mark {
  std::string label;
  double value = 0;
};

struct Plot {
  std::string title;
  Axis x;
  Axis y;
  std::vector<Curve> curves = {};
  std::vector<Mark> x_marks = {};
  std::vector<Mark> y_marks = {};
  std::string note = {};
  bool wide = false;
};

struct BarSeries {
  std::string name;
  std::vector<double> values;             // one for each label
  std::vector<std::string> colours = {};  // one for all its bars, or one for each
};

// Horizontal bars. With many labels they stand upright, along `label_title`.
struct Bars {
  std::string title;
  Axis axis;
  std::vector<std::string> labels = {};
  std::vector<BarSeries> series = {};
  bool stacked = true;
  std::vector<Mark> marks = {};
  std::string label_title = {};
  std::string note = {};
};

// Ratios to a norm: blue below 1, and red above.
struct HeatMap {
  std::string title;
  std::string row_title;
  std::string column_title;
  std::string ratio_title;
  std::vector<std::vector<double>> ratios;
  std::string note = {};
};

// As page.js reads them.
std::string chart_json(const Plot& plot);
std::string chart_json(const Bars& bars);
std::string chart_json(const HeatMap& map);

}  // namespace moesim
