#include "core/csv.hpp"

#include <csv.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/error.hpp"

namespace moesim {

// Turns lines into rows of cells; a quoted cell may span lines.
class CsvSplitter {
 public:
  explicit CsvSplitter(char delimiter) : delimiter_(delimiter) {
    csv_init(&parser_, CSV_REPALL_NL);
    csv_set_delim(&parser_, delimiter);
    csv_set_blk_size(&parser_, 1 << 16);
  }
  CsvSplitter(const CsvSplitter&) = delete;
  CsvSplitter& operator=(const CsvSplitter&) = delete;
  ~CsvSplitter() { csv_free(&parser_); }

  // True if the line ends a row.
  bool feed(std::string_view line) {
    if (whole_) cells_.clear();
    whole_ = false;
    csv_parse(&parser_, line.data(), line.size(), on_cell, on_row, this);
    csv_parse(&parser_, "\n", 1, on_cell, on_row, this);
    return whole_;
  }

  char delimiter() const { return delimiter_; }
  const std::vector<std::string>& cells() const { return cells_; }

 private:
  static void on_cell(void* text, std::size_t size, void* self) {
    static_cast<CsvSplitter*>(self)->cells_.emplace_back(trimmed({static_cast<char*>(text), size}));
  }
  static void on_row(int /*terminator*/, void* self) {
    static_cast<CsvSplitter*>(self)->whole_ = true;
  }

  csv_parser parser_{};
  char delimiter_;
  std::vector<std::string> cells_;
  bool whole_ = true;
};

namespace {

struct HeaderGuess {
  std::pair<int, int> score;  // likely names, then words
  std::int64_t line = 0;
  char delimiter = ',';
};

std::pair<int, int> header_score(const std::vector<std::string>& cells,
                                 const std::vector<std::string>& likely) {
  std::pair<int, int> score;
  for (const std::string& cell : cells) {
    score.first += std::ranges::count(likely, folded(cell)) > 0 ? 1 : 0;
    score.second += !cell.empty() && !parse_number(cell) ? 1 : 0;
  }
  return score;
}

HeaderGuess find_header(const Path& file, const std::vector<std::string_view>& likely) {
  constexpr int kLinesSearched = 64;
  std::vector<std::string> names(likely.size());
  std::ranges::transform(likely, names.begin(), folded);
  HeaderGuess best;
  LineReader lines(file);
  for (auto line = lines.next(); line && lines.line_number() <= kLinesSearched;
       line = lines.next()) {
    for (const char delimiter : {',', ';', '\t', '|'}) {
      CsvSplitter splitter(delimiter);
      splitter.feed(*line);
      const auto score = header_score(splitter.cells(), names);
      if (score > best.score) best = {score, lines.line_number(), delimiter};
    }
  }
  if (best.line == 0) throw InputError(file.string(), "has no header; add a row of column names");
  return best;
}

// The text without `mark`, if that splits the part before `point` into thousands.
std::optional<std::string> ungrouped(std::string_view text, std::string_view mark, char point) {
  std::string plain(text);
  std::size_t end = std::min(plain.find(point), plain.size());
  while (end > 3 + mark.size() && plain.compare(end - 3 - mark.size(), mark.size(), mark) == 0) {
    end -= 3 + mark.size();
    plain.erase(end, mark.size());
  }
  if (plain.size() == text.size() || end > 3 || plain[0] == '0') return {};
  return plain;
}

std::optional<double> parse_with_point(std::string text, char point) {
  if (point == ',' && text.find('.') != std::string::npos) return {};
  std::ranges::replace(text, point, '.');
  return parse_number(text);
}

std::optional<double> parse_grouped(std::string_view text, char point) {
  for (const std::string_view mark : {point == '.' ? "," : ".", " ", "'", "\u00A0", "\u202F"}) {
    if (auto plain = ungrouped(text, mark, point)) return parse_with_point(*plain, point);
  }
  return parse_with_point(std::string(text), point);
}

bool has_decimal_comma(const std::string& cell) {
  return cell.find(',') != std::string::npos && !parse_grouped(cell, '.') &&
         parse_grouped(cell, ',');
}

}  // namespace

CsvReader::CsvReader(const Path& file, const std::vector<std::string_view>& likely) : lines_(file) {
  const HeaderGuess guess = find_header(file, likely);
  splitter_ = std::make_unique<CsvSplitter>(guess.delimiter);
  while (lines_.line_number() + 1 < guess.line && lines_.next()) {
  }
  read_row();
  header_ = splitter_->cells();
  for (const std::string& name : header_) names_.push_back(folded(name));
}

CsvReader::CsvReader(CsvReader&&) noexcept = default;
CsvReader::~CsvReader() = default;

std::optional<Column> CsvReader::find(std::string_view name) const {
  const std::string wanted = folded(name);
  const auto found = std::ranges::find(names_, wanted);
  if (found == names_.end()) return {};
  if (std::find(found + 1, names_.end(), wanted) != names_.end()) {
    throw InputError(file().string(), fmt::format("has two columns \"{}\"; rename one", name));
  }
  return Column{static_cast<std::size_t>(found - names_.begin())};
}

Column CsvReader::column(std::string_view name) const {
  if (const auto found = find(name)) return *found;
  std::string header = csv_row(header_);
  header.pop_back();
  throw InputError(
      file().string(),
      fmt::format("has no column \"{}\"; add it to the header, which is: {:.300}", name, header));
}

bool CsvReader::read_row() {
  const std::int64_t first = lines_.line_number() + 1;
  std::size_t bytes = 0;
  for (auto line = lines_.next(); line && bytes < LineReader::kLongestLine; line = lines_.next()) {
    if (splitter_->feed(*line)) return true;
    bytes += line->size() + 1;
  }
  if (bytes == 0) return false;
  throw InputError(file().string(),
                   fmt::format("line {} opens a quote that never closes; close it", first));
}

// Files joined end to end repeat their header.
bool CsvReader::holds_data() const {
  const auto& cells = splitter_->cells();
  const auto filled = std::ranges::count_if(cells, [](const auto& cell) { return !cell.empty(); });
  return filled > 0 && !(filled == 1 && cells[0].starts_with('#')) && cells != header_;
}

bool CsvReader::next() {
  do {
    if (!read_row()) return false;
  } while (!holds_data());
  for (std::size_t i = header_.size(); i < splitter_->cells().size(); ++i) {
    if (splitter_->cells()[i].empty()) continue;
    throw InputError(place(), fmt::format("has more cells than the header's {}; put quotes around "
                                          "a cell that holds the separator",
                                          header_.size()));
  }
  return true;
}

std::string_view CsvReader::text(Column column) const {
  const auto& cells = splitter_->cells();
  return column.index < cells.size() ? cells[column.index] : std::string_view{};
}

double CsvReader::cell_number(Column column, Range range, bool whole) const {
  const std::string_view cell = text(column);
  std::optional<double> value = parse_number(cell);
  if (value && splitter_->delimiter() == ';' && cell.find_first_of("eE") == cell.npos &&
      ungrouped(cell, ".", ',')) {
    // Such as "4.096", which is 4096 if it counts something, or if its row has decimal commas.
    const double thousands = std::round(1000 * *value);
    if (std::ranges::any_of(splitter_->cells(), has_decimal_comma) ||
        (whole && !cell.ends_with(".000"))) {
      value = thousands;
    } else if (whole) {
      fail(column,
           fmt::format("\"{}\" may be {} or {}; write one of those", cell, *value, thousands));
    }
  } else if (!value) {
    const auto with_point = parse_grouped(cell, '.');
    const auto with_comma = parse_grouped(cell, ',');
    // Only "1,234" has two readings. Semicolons separate cells where the comma is decimal.
    const bool either = with_point && with_comma && *with_point != *with_comma;
    const bool decimal_comma = splitter_->delimiter() == ';';
    if (either && !whole && !decimal_comma) {
      fail(column, fmt::format("\"{}\" may be {} or {}; write one of those", cell, *with_point,
                               *with_comma));
    }
    const bool comma_fits = either && decimal_comma && (!whole || cell.ends_with(",000"));
    value = with_point && !comma_fits ? with_point : with_comma;
  }
  if (!value || (whole && *value != std::floor(*value))) {
    fail(column, fmt::format("must be a {}number, not \"{:.60}\"", whole ? "whole " : "", cell));
  }
  if (*value < range.min || *value > range.max) {
    fail(column, fmt::format("must be from {} to {}, not {}", range.min, range.max, cell));
  }
  return *value;
}

double CsvReader::number(Column column, Range range) const {
  return cell_number(column, range, false);
}

std::int64_t CsvReader::integer(Column column, Range range) const {
  return static_cast<std::int64_t>(
      cell_number(column, {std::max(range.min, -9e15), std::min(range.max, 9e15)}, true));
}

int CsvReader::integer(std::string_view name, Range range) const {
  return static_cast<int>(
      integer(column(name), {std::max(range.min, -2e9), std::min(range.max, 2e9)}));
}

std::string_view CsvReader::optional_text(std::string_view name) const {
  const auto found = find(name);
  return found ? text(*found) : std::string_view{};
}

std::optional<double> CsvReader::optional_number(std::string_view name, Range range) const {
  if (optional_text(name).empty()) return {};
  return number(name, range);
}

std::optional<int> CsvReader::optional_integer(std::string_view name, Range range) const {
  if (optional_text(name).empty()) return {};
  return integer(name, range);
}

void CsvReader::fail(Column column, std::string_view problem) const {
  throw InputError(fmt::format("{}, column \"{}\"", place(), header_[column.index]), problem);
}

std::string csv_field(std::string_view text) {
  const bool formula = trimmed(text).find_first_of("=+-@\r") == 0 || text.starts_with('\t');
  std::string field = formula && !parse_number(text) ? "'" + std::string(text) : std::string(text);
  if (field.find_first_of(",;\t\"\r\n") == std::string::npos) return field;
  std::string quoted(csv_write(nullptr, 0, field.data(), field.size()), '"');
  csv_write(quoted.data(), quoted.size(), field.data(), field.size());
  return quoted;
}

std::string csv_row(const std::vector<std::string>& fields) {
  std::string row;
  for (const std::string& field : fields) {
    if (&field != fields.data()) row += ',';
    row += csv_field(field);
  }
  return row + '\n';
}

}  // namespace moesim
