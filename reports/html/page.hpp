#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/error.hpp"
#include "reports/html/charts.hpp"

namespace moesim {

enum class Tone { kPlain, kGood, kBad, kDoubtful };

struct Cell {
  Cell(std::string words, Tone colour = Tone::kPlain) : text(std::move(words)), tone(colour) {}
  Cell(const char* words, Tone colour = Tone::kPlain) : text(words), tone(colour) {}

  std::string text;
  Tone tone;
  std::string link = {};  // the id of a folded part of the page
};

// Columns of figures are set to the right. A short row's last cell spans the remaining columns.
struct Table {
  std::vector<std::string> header;
  std::vector<std::vector<Cell>> rows = {};
};

struct KeyFigure {
  std::string label;
  std::string value;
  std::string note = {};
};

// One HTML file that works offline, built from the top down. It takes only plain text, so no
// user's name can become markup. Charts that follow one another stand two abreast.
//
//   Page page("Comparison", "Three plans for DeepSeek-V3");
//   page.verdict("Buy B.", Tone::kGood);
//   page.section("Cost");
//   page.chart(Bars{"TCO", {"US dollars"}, {"A", "B"}, {{"servers", {2e6, 1e6}}}});
//   write_file(folder / "report.html", page.html());
class Page {
 public:
  explicit Page(std::string_view title, std::string_view subtitle = {});

  void verdict(std::string_view sentence, Tone tone, const std::vector<std::string>& reasons = {});
  void key_figures(const std::vector<KeyFigure>& figures);
  void section(std::string_view heading);
  // Of several sections, for another reader. On paper it begins a new sheet.
  void part(std::string_view heading);
  void paragraph(std::string_view text);
  void list(const std::vector<std::string>& items);
  // A section of its own, if there are any.
  void warnings(const Warnings& warnings);
  void code(std::string_view text);
  // Code that is hidden until it is asked for, and is not printed.
  void folded(std::string_view summary, std::string_view text);
  void folded(std::string_view summary, std::string_view text, std::string_view id);
  void table(const Table& table);
  void chart(const Plot& plot);
  void chart(const Bars& bars);
  void chart(const HeatMap& map);

  std::string html() const;

 private:
  void add_chart(std::string_view title, std::string_view note, std::string_view json, bool wide);

  std::string title_;
  std::string body_;
};

}  // namespace moesim
