#include "reports/purchase/text_layout.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>
#include <utility>

namespace moesim::detail {

std::string wrapped(std::string_view lead, const std::string& words) {
  constexpr std::size_t kLineWidth = 100;
  std::string text;
  std::string line(lead);
  std::istringstream stream(words);
  for (std::string word; stream >> word;) {
    if (line.size() > lead.size() && line.size() + word.size() >= kLineWidth) {
      text += std::exchange(line, std::string(lead.size(), ' ')) + "\n";
    }
    line += (line.size() > lead.size() ? " " : "") + word;
  }
  return text + line + "\n";
}

std::string bullets(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text += wrapped("  - ", item);
  return text;
}

std::string table_text(std::string_view title, Table table) {
  if (table.rows.empty()) return {};
  table.rows.emplace(table.rows.begin(), table.header.begin(), table.header.end());
  const auto runs_on = [&](const std::vector<Cell>& row, std::size_t column) {
    return column + 1 == row.size() &&
           (row.size() < table.header.size() || table.header.back() == "Layout");
  };
  std::vector<std::size_t> widths(table.header.size());
  for (const std::vector<Cell>& row : table.rows) {
    for (std::size_t i = 0; i < row.size() && !runs_on(row, i); ++i)
      widths[i] = std::max(widths[i], row[i].text.size());
  }
  std::string text = fmt::format("\n{}\n", title);
  for (const std::vector<Cell>& row : table.rows) {
    std::string line = fmt::format("  {:<{}}", row[0].text, widths[0]);
    for (std::size_t i = 1; i < row.size() && !runs_on(row, i); ++i)
      line += fmt::format("  {:>{}}", row[i].text, widths[i]);
    text += runs_on(row, row.size() - 1) ? wrapped(line + "  ", row.back().text) : line + "\n";
  }
  return text;
}

}  // namespace moesim::detail
