#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "core/fields.hpp"

namespace moesim {
namespace {

std::string shown(const Json& value) {
  constexpr std::size_t kLongest = 60;
  const std::string text = value.dump(-1, ' ', true, Json::error_handler_t::replace);
  return text.size() <= kLongest ? text : text.substr(0, kLongest) + "...";
}

void expect(bool holds, const Json& value, const Place& place, std::string_view wanted) {
  if (!holds) place.fail(fmt::format("must be {}, not {}", wanted, shown(value)));
}

double number_in(const Json& value, Range range, const Place& place) {
  expect(value.is_number(), value, place, "a number, without quotes or a unit");
  const auto number = value.get<double>();
  if (number < range.min) {
    const bool positive = range.min == kPositive.min && number <= 0;
    expect(false, value, place, positive ? "more than 0" : fmt::format("at least {}", range.min));
  }
  if (number > range.max) expect(false, value, place, fmt::format("at most {}", range.max));
  return number;
}

class Reader final : public Fields {
 public:
  Reader(const Json& input, Place place) : input_(input), place_(std::move(place)) {
    expect(input.is_object(), input, place_, "an object in {braces}");
  }

  void number(Key key, double& value, Range range) override {
    if (const Json* given = find(key)) value = number_in(*given, range, at(key));
  }

  void integer(Key key, std::int64_t& value, Range range) override {
    const Json* given = find(key);
    if (given == nullptr) return;
    const double number = number_in(*given, range, at(key));
    expect(number == std::floor(number), *given, at(key), "a whole number");
    value = given->get<std::int64_t>();
  }

  void integer_or(Key key, int& value, Range range, std::string_view word, int meaning) override {
    const Json* given = find(key);
    if (given == nullptr || given->is_number()) return Fields::integer(key, value, range);
    expect(*given == word, *given, at(key), fmt::format("a whole number or \"{}\"", word));
    value = meaning;
  }

  void flag(Key key, bool& value) override {
    if (const Json* given = find(key, Json::value_t::boolean, "true or false")) value = *given;
  }

  void text(Key key, std::string& value) override {
    if (const Json* given = find(key, Json::value_t::string, "text in quotes")) value = *given;
  }

  void path(Key key, Path& value) override {
    if (const Json* given = find(key, Json::value_t::string, "a file's path in quotes")) {
      value = place_.resolve(given->get<std::string>());
    }
  }

  void numbers(Key key, std::vector<double>& values, Range range) override {
    const Json* given = find(key, Json::value_t::array, "a list of numbers in [brackets]");
    if (given == nullptr) return;
    values.clear();
    for (const Json& item : *given) {
      values.push_back(number_in(item, range, at(key).item(values.size())));
    }
  }

  void texts(Key key, std::vector<std::string>& values) override {
    const Json* given = find(key, Json::value_t::array, "a list of texts in [brackets]");
    if (given == nullptr) return;
    values.clear();
    for (const Json& item : *given) {
      expect(item.is_string(), item, at(key).item(values.size()), "text in quotes");
      values.push_back(item);
    }
  }

  void group(Key key, const Body& body, const Expand& expand) override {
    const Json* given = find(key);
    if (given == nullptr) return;
    if (!expand) return read_fields(*given, at(key), body);
    Json whole = *given;
    Place place = at(key);
    expand(whole, place);
    read_fields(whole, place, body);
  }

  void choose(Key key, std::size_t& index, std::span<const Label> labels) override {
    const Json* given = find(key);
    if (given == nullptr) return;
    std::string options;
    for (index = 0; index < labels.size(); ++index) {
      if (*given == labels[index].name) return;
      options += fmt::format("\n  \"{}\": {}", labels[index].name, labels[index].help);
    }
    at(key).fail(fmt::format("{} is not one of:{}", shown(*given), options));
  }

  std::size_t items(Key key, std::size_t held, const ItemBody& body) override {
    const Json* given = find(key, Json::value_t::array, "a list in [brackets]");
    if (given == nullptr) return held;
    for (std::size_t i = 0; i < given->size(); ++i) {
      read_fields((*given)[i], at(key).item(i), [&](Fields& fields) { body(fields, i); });
    }
    return given->size();
  }

  bool present(std::string_view name, bool /*held*/) override {
    return find({name, {}}) != nullptr;
  }
  bool reading() const override { return true; }
  Place place() const override { return place_; }

  void refuse_unknown_keys() const {
    const std::vector<std::string_view> known(known_.begin(), known_.end());
    for (const auto& entry : input_.items()) {
      if (is_known(entry.key())) continue;
      place_.child(entry.key()).fail("unknown key; " + suggest(entry.key(), known));
    }
  }

 private:
  Place at(Key key) const { return place_.child(key.name); }

  bool is_known(std::string_view name) const {
    return std::find(known_.begin(), known_.end(), name) != known_.end();
  }

  const Json* find(Key key) {
    if (!is_known(key.name)) known_.emplace_back(key.name);
    const auto found = input_.find(std::string(key.name));
    if (found != input_.end() && !found->is_null()) return &*found;
    if (key.required) missing(key);
    return nullptr;
  }

  const Json* find(Key key, Json::value_t type, std::string_view wanted) {
    const Json* given = find(key);
    if (given != nullptr) expect(given->type() == type, *given, at(key), wanted);
    return given;
  }

  // A required key is most often missing because it is misspelt.
  [[noreturn]] void missing(Key key) const {
    for (const auto& entry : input_.items()) {
      const std::string hint = suggest(entry.key(), {&key.name, 1});
      if (!is_known(entry.key()) && hint.starts_with("did you mean")) {
        at(key).fail(
            fmt::format("is missing; where you wrote {}, {}", place_.child(entry.key()).key, hint));
      }
    }
    at(key).fail(fmt::format("is missing; add it ({})", key.help));
  }

  const Json& input_;
  Place place_;
  std::vector<std::string> known_;
};

}  // namespace

void read_fields(const Json& input, const Place& place, const Fields::Body& body) {
  Reader reader(input, place);
  body(reader);
  reader.refuse_unknown_keys();
}

void read_fields_text(std::string_view text, const Place& place, const Fields::Body& body,
                      const Expand& expand) {
  Json whole = parse_json(text, place.text());
  Place origin = place;
  if (expand) expand(whole, origin);
  read_fields(whole, origin, body);
}

Expand short_for(std::string_view name) {
  return [key = std::string(name)](Json& value, Place& /*place*/) {
    if (!value.is_object()) value = Json{{key, value}};
  };
}

}  // namespace moesim
