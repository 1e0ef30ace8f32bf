#include "workloads/traces/records.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "workloads/traces/documents.hpp"
#include "workloads/traces/selections.hpp"

namespace moesim {
namespace {

class TableRecords final : public Records {
 public:
  TableRecords(const Path& file, const std::vector<std::string_view>& likely)
      : table_(file, likely) {}

  const std::vector<std::string>& names() const override { return table_.header(); }
  std::optional<Column> find(std::string_view name) const override { return table_.find(name); }
  bool next() override { return table_.next(); }
  std::string_view text(Column column) override { return table_.text(column); }
  double number(Column column) override { return table_.number(column); }
  int count(Column column, int most) override {
    return static_cast<int>(table_.integer(column, {0, static_cast<double>(most)}));
  }
  [[noreturn]] void fail(Column column, std::string_view problem) const override {
    table_.fail(column, problem);
  }

 private:
  CsvReader table_;
};

// The next line that is neither blank nor a comment.
std::optional<std::string_view> next_filled(LineReader& lines) {
  while (const auto line = lines.next()) {
    const std::string_view text = trimmed(*line);
    if (!text.empty() && !text.starts_with('#') && !text.starts_with("//")) return text;
  }
  return {};
}

// Unlike JSON Lines, one list of all the requests has to be held in memory.
Json read_request_list(const Path& file) {
  constexpr std::size_t kMostMebibytes = 256;
  LineReader lines(file);
  std::string text;
  while (const auto line = next_filled(lines)) {
    if (text.append(*line).size() > kMostMebibytes << 20) {
      throw InputError(
          file.string(),
          fmt::format("is a JSON list of over {} MiB; write one request a line", kMostMebibytes));
    }
  }
  Json list = parse_record(text);
  if (list.is_array()) return list;
  throw InputError(file.string(), "is not one whole JSON list; write one request a line");
}

class JsonRecords final : public Records {
 public:
  // A failed request may lack keys, so several records are searched for them.
  // Without a list, each line is a record.
  JsonRecords(const Path& file, Json list) : lines_(file), list_(std::move(list)) {
    constexpr int kRecordsSearched = 64;
    std::vector<KeyPath> deepest;  // they come last, so as never to crowd out the others
    for (int i = 0; i < kRecordsSearched && next(); ++i) {
      for (const auto& outer : record().items()) {
        add_key({outer.key()});
        if (!outer.value().is_object()) continue;
        for (const auto& inner : outer.value().items()) {
          add_key({outer.key(), inner.key()});
          if (!inner.value().is_object()) continue;
          for (const auto& last : inner.value().items()) {
            if (deepest.size() < kMostKeys)
              deepest.push_back({outer.key(), inner.key(), last.key()});
          }
        }
      }
    }
    for (const KeyPath& key : deepest) add_key(key);
    lines_ = LineReader(file);
    items_read_ = 0;
  }

  const std::vector<std::string>& names() const override { return names_; }

  std::optional<Column> find(std::string_view name) const override {
    const auto found = std::ranges::find(names_, folded(name), folded);
    if (found == names_.end()) return {};
    return Column{static_cast<std::size_t>(found - names_.begin())};
  }

  bool next() override {
    if (list_.is_array()) {
      if (items_read_ == list_.size()) return false;
      ++items_read_;
    } else {
      const auto line = next_filled(lines_);
      if (!line) return false;
      line_ = parse_record(*line);
    }
    if (record().is_object()) return true;
    throw InputError(place(),
                     "is not a whole JSON object, at most 64 deep; write one request a line");
  }

  std::string_view text(Column column) override {
    const Json* value = &record();
    for (const std::string& key : keys_[column.index]) value = member(value, key);
    if (value == nullptr || value->is_null()) return {};
    if (value->is_string()) return trimmed(value->get_ref<const std::string&>());
    // Setting up dump() takes longer than parsing the line did.
    if (value->is_number_unsigned()) return text_ = fmt::to_string(value->get<std::uint64_t>());
    if (std::ranges::any_of(*value, [](const Json& item) { return item.is_structured(); })) {
      fail(column, "is nested too deep; give a number, a text or a list of numbers");
    }
    return text_ = value->dump();
  }

  double number(Column column) override {
    const std::optional<double> value = parse_number(text(column));
    if (!value) fail(column, fmt::format("must be a number, not \"{:.60}\"", text(column)));
    return *value;
  }

  int count(Column column, int most) override {
    const double value = number(column);
    if (value < 0 || value > most || value != std::floor(value)) {
      fail(column, fmt::format("must be a whole number from 0 to {}, not {}", most, value));
    }
    return static_cast<int>(value);
  }

  [[noreturn]] void fail(Column column, std::string_view problem) const override {
    throw InputError(fmt::format("{}, key \"{}\"", place(), names_[column.index]), problem);
  }

 private:
  using KeyPath = std::vector<std::string>;
  static constexpr std::size_t kMostKeys = 1000;

  const Json& record() const { return list_.is_array() ? list_[items_read_ - 1] : line_; }
  std::string place() const {
    return list_.is_array() ? fmt::format("{}: item {}", lines_.file().string(), items_read_)
                            : lines_.place();
  }

  static const Json* member(const Json* object, const std::string& key) {
    if (object == nullptr) return nullptr;
    const auto found = object->find(key);
    return found == object->end() ? nullptr : &*found;
  }

  void add_key(const KeyPath& key) {
    if (keys_.size() == kMostKeys || std::ranges::count(keys_, key) > 0) return;
    keys_.push_back(key);
    names_.push_back(fmt::format("{}", fmt::join(key, ".")));
  }

  LineReader lines_;
  Json list_;
  std::size_t items_read_ = 0;
  std::vector<KeyPath> keys_;
  std::vector<std::string> names_;
  Json line_;
  std::string text_;
};

}  // namespace

std::unique_ptr<Records> open_records(const Path& file,
                                      const std::vector<std::string_view>& likely_names) {
  std::error_code ignored;  // opening the file reports the cause
  if (std::filesystem::is_directory(file, ignored)) return detail::open_folder(file, likely_names);
  LineReader lines(file);
  const std::string first(next_filled(lines).value_or(""));
  if (first.starts_with('[')) return std::make_unique<JsonRecords>(file, read_request_list(file));
  if (first.starts_with('{')) {
    const bool only_line = !next_filled(lines);
    return std::make_unique<JsonRecords>(file,
                                         detail::requests_in_document(file, first, only_line));
  }
  return std::make_unique<TableRecords>(file, likely_names);
}

}  // namespace moesim
