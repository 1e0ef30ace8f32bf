#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/json.hpp"

namespace moesim {

// A struct lists its JSON keys once, in `void describe(Fields&, T&)`. That one list reads it
// (with range checks and unknown-key errors), writes it, and makes its schema and reference.

struct Key {
  std::string_view name;
  std::string_view help;
  bool required = false;
};

constexpr Key required(std::string_view name, std::string_view help) { return {name, help, true}; }

struct Range {
  double min = 0;
  double max = 1e15;
};

constexpr Range kPositive{1e-9, 1e15};
constexpr Range kFraction{0, 1};
constexpr Range kAnyNumber{-1e300, 1e300};

// One row of a table of named alternatives.
template <class T>
struct Choice {
  std::string_view name;
  std::string_view help;
  T value;
};

template <class Table, class T>
constexpr std::string_view name_of(const Table& table, const T& value) {
  for (const auto& row : table) {
    if (row.value == value) return row.name;
  }
  return {};
}

// Turns a short form (a catalog name, a file, a bare number) into the whole object. It may move
// `place` to the file that the object came from.
using Expand = std::function<void(Json& value, Place& place)>;

class Fields {
 public:
  using Body = std::function<void(Fields&)>;

  virtual ~Fields() = default;

  // A key that the input lacks, or gives as null, leaves its value as it was: the default.
  virtual void number(Key key, double& value, Range range = {}) = 0;
  virtual void integer(Key key, std::int64_t& value, Range range = {}) = 0;
  virtual void flag(Key key, bool& value) = 0;
  virtual void text(Key key, std::string& value) = 0;
  // Read relative to the file that names it, and written absolute. An empty one is not written.
  virtual void path(Key key, Path& value) = 0;
  virtual void numbers(Key key, std::vector<double>& values, Range range = {}) = 0;
  virtual void texts(Key key, std::vector<std::string>& values) = 0;
  virtual void group(Key key, const Body& body, const Expand& expand = {}) = 0;

  // A whole number, or a word that stands for one.
  virtual void integer_or(Key key, int& value, Range range, std::string_view word, int meaning) = 0;

  // Whether to visit an optional key: the input has it, or `held` when writing.
  virtual bool present(std::string_view name, bool held) = 0;

  // True while reading: the time to work out defaults and to load files.
  virtual bool reading() const { return false; }
  // True while making a schema, which visits even the keys that exclude one another.
  virtual bool listing() const { return false; }
  virtual Place place() const { return {}; }

  // While reading, fails at the key `name` unless the condition holds.
  void check(bool holds, std::string_view name, std::string_view problem) const;

  void integer(Key key, int& value, Range range = {0, 1e9});
  void integers(Key key, std::vector<int>& values, Range range = {0, 1e9});

  void number(Key key, std::optional<double>& value, Range range = {});

  template <class Integer>
  void integer(Key key, std::optional<Integer>& value, Range range = {0, 1e9}) {
    if (present(key.name, value.has_value())) integer(key, filled(value), range);
  }

  // `table` has rows with a name, a help text and a value.
  template <class T, class Table>
  void choice(Key key, T& value, const Table& table) {
    std::vector<Label> labels;
    std::size_t index = 0;
    for (const auto& row : table) {
      if (row.value == value) index = labels.size();
      labels.push_back({row.name, row.help});
    }
    choose(key, index, labels);
    value = std::data(table)[index].value;
  }

  template <class T>
  void object(Key key, T& value, const Expand& expand = {}) {
    group(
        key, [&](Fields& fields) { describe(fields, value); }, expand);
  }

  template <class T>
  void object(Key key, std::optional<T>& value, const Expand& expand = {}) {
    if (present(key.name, value.has_value())) object(key, filled(value), expand);
  }

  template <class T>
  void list(Key key, std::vector<T>& values) {
    values.resize(items(key, values.size(), [&](Fields& fields, std::size_t index) {
      if (index >= values.size()) values.resize(index + 1);
      describe(fields, values[index]);
    }));
  }

  struct Label {
    std::string_view name;
    std::string_view help;
  };
  using ItemBody = std::function<void(Fields&, std::size_t)>;

  virtual void choose(Key key, std::size_t& index, std::span<const Label> labels) = 0;
  // Visits each item of a list of objects, and returns how many there are.
  virtual std::size_t items(Key key, std::size_t held, const ItemBody& body) = 0;

 private:
  template <class T>
  static T& filled(std::optional<T>& value) {
    if (!value) value = T{};
    return *value;
  }
};

void read_fields(const Json& input, const Place& place, const Fields::Body& body);
Json write_fields(const Fields::Body& body);
std::string fields_text(const Fields::Body& body);

template <class T>
T from_json(const Json& input, const Place& place) {
  T value{};
  read_fields(input, place, [&](Fields& fields) { describe(fields, value); });
  return value;
}

// Reads JSON text, which may be a short form that `expand` knows.
void read_fields_text(std::string_view text, const Place& place, const Fields::Body& body,
                      const Expand& expand = {});

template <class T>
T from_json_text(std::string_view text, const Place& place = {}) {
  T value{};
  read_fields_text(text, place, [&](Fields& fields) { describe(fields, value); });
  return value;
}

template <class T>
std::string to_json_text(T value) {
  return fields_text([&](Fields& fields) { describe(fields, value); });
}

// Lets a bare value stand for {"<name>": value}.
Expand short_for(std::string_view name);

}  // namespace moesim
