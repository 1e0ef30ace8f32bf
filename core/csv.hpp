#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/fields.hpp"
#include "core/lines.hpp"

namespace moesim {

class CsvSplitter;

// A column's position. Finding it once spares a long table the look-up by name in each row.
struct Column {
  std::size_t index = 0;
};

// Streams a table as people save it: gzipped or not; commas, semicolons, tabs or bars; quotes;
// blank rows; a title above the header. Names match whatever their case, spaces and punctuation.
//
//   CsvReader table(file, {"gpu", "time_us"});
//   while (table.next()) use(table.text("gpu"), table.number("time_us", kPositive));
class CsvReader {
 public:
  // The header is the early row with the most `likely` names, or failing that the most words.
  explicit CsvReader(const Path& file, const std::vector<std::string_view>& likely = {});
  CsvReader(CsvReader&&) noexcept;
  ~CsvReader();

  const std::vector<std::string>& header() const { return header_; }
  std::optional<Column> find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name).has_value(); }
  // Throws InputError if the table lacks it.
  Column column(std::string_view name) const;

  // Moves to the next row that holds anything; false at the end.
  bool next();

  std::string_view text(Column column) const;
  // These take decimal commas and grouped thousands where only one reading is possible.
  double number(Column column, Range range = kAnyNumber) const;
  std::int64_t integer(Column column, Range range = {}) const;

  std::string_view text(std::string_view name) const { return text(column(name)); }
  double number(std::string_view name, Range range = kAnyNumber) const {
    return number(column(name), range);
  }
  int integer(std::string_view name, Range range = {0, 1e9}) const;

  // For a cell that may be empty, in a column that may be missing.
  std::string_view optional_text(std::string_view name) const;
  std::optional<double> optional_number(std::string_view name, Range range = kAnyNumber) const;
  std::optional<int> optional_integer(std::string_view name, Range range = {0, 1e9}) const;

  const Path& file() const { return lines_.file(); }
  std::int64_t line_number() const { return lines_.line_number(); }
  // "file: line N", to start an error message.
  std::string place() const { return lines_.place(); }
  [[noreturn]] void fail(Column column, std::string_view problem) const;
  [[noreturn]] void fail(std::string_view name, std::string_view problem) const {
    fail(column(name), problem);
  }

 private:
  bool read_row();
  bool holds_data() const;
  double cell_number(Column column, Range range, bool whole) const;

  LineReader lines_;
  std::unique_ptr<CsvSplitter> splitter_;
  std::vector<std::string> header_;
  std::vector<std::string> names_;  // the header, folded
};

// Quoted where needed. Text that a spreadsheet would run as a formula gets a leading apostrophe.
std::string csv_field(std::string_view text);
// The fields, joined by commas and ended by a newline.
std::string csv_row(const std::vector<std::string>& fields);

}  // namespace moesim
