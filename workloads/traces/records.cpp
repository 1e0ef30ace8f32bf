#include "workloads/traces/records.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/error.hpp"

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

class JsonRecords final : public Records {
 public:
  // A failed request may lack keys, so several records are searched for them.
  explicit JsonRecords(const Path& file) : lines_(file) {
    constexpr int kRecordsSearched = 64;
    for (int i = 0; i < kRecordsSearched && next(); ++i) {
      for (const auto& outer : record_.items()) {
        add_key({outer.key(), ""});
        if (!outer.value().is_object()) continue;
        for (const auto& inner : outer.value().items()) add_key({outer.key(), inner.key()});
      }
    }
    lines_ = LineReader(file);
  }

  const std::vector<std::string>& names() const override { return names_; }

  std::optional<Column> find(std::string_view name) const override {
    const auto found = std::ranges::find(names_, folded(name), folded);
    if (found == names_.end()) return {};
    return Column{static_cast<std::size_t>(found - names_.begin())};
  }

  bool next() override {
    auto line = lines_.next();
    while (line && trimmed(*line).empty()) line = lines_.next();
    if (!line) return false;
    record_ = Json::parse(*line, nullptr, false);
    if (record_.is_object()) return true;
    throw InputError(lines_.place(), "is not a whole JSON object; write one request a line");
  }

  std::string_view text(Column column) override {
    const auto& [outer, inner] = keys_[column.index];
    const Json* value = member(&record_, outer);
    if (!inner.empty()) value = member(value, inner);
    if (value == nullptr || value->is_null()) return {};
    if (value->is_string()) return trimmed(value->get_ref<const std::string&>());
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
    throw InputError(fmt::format("{}, key \"{}\"", lines_.place(), names_[column.index]), problem);
  }

 private:
  using KeyPath = std::pair<std::string, std::string>;

  static const Json* member(const Json* object, const std::string& key) {
    if (object == nullptr) return nullptr;
    const auto found = object->find(key);
    return found == object->end() ? nullptr : &*found;
  }

  void add_key(const KeyPath& key) {
    constexpr std::size_t kMostKeys = 1000;
    if (keys_.size() == kMostKeys || std::ranges::count(keys_, key) > 0) return;
    keys_.push_back(key);
    names_.push_back(key.second.empty() ? key.first : key.first + "." + key.second);
  }

  LineReader lines_;
  std::vector<KeyPath> keys_;
  std::vector<std::string> names_;
  Json record_;
  std::string text_;
};

bool starts_as_json(const Path& file) {
  LineReader lines(file);
  while (const auto line = lines.next()) {
    if (!trimmed(*line).empty()) return trimmed(*line).find_first_of("{[") == 0;
  }
  return false;
}

}  // namespace

std::unique_ptr<Records> open_records(const Path& file,
                                      const std::vector<std::string_view>& likely_names) {
  if (starts_as_json(file)) return std::make_unique<JsonRecords>(file);
  return std::make_unique<TableRecords>(file, likely_names);
}

}  // namespace moesim
