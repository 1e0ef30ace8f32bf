#include "core/json.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>
#include <tuple>
#include <vector>

#include "core/error.hpp"

namespace moesim {
namespace {

constexpr int kMaxNesting = 64;

std::string_view without_library_tag(std::string_view message) {
  return message.substr(message.find("] ") + 2);
}

Json& member_to_set(Json& parent, const std::string& name, std::string_view assignment) {
  if (parent.is_array()) {
    std::size_t index = parent.size();
    std::from_chars(name.data(), name.data() + name.size(), index);
    if (index < parent.size()) return parent[index];
    throw InputError(assignment, fmt::format("\"{}\" is not a position in that list of {}; the "
                                             "first is 0",
                                             name, parent.size()));
  }
  if (parent.is_string()) parent = Json{{"base", parent}};
  if (!parent.is_object()) parent = Json::object();
  return parent[name];
}

// The length of the string or comment that starts `text`, or 0 if neither does.
std::size_t string_or_comment(std::string_view text) {
  if (text.starts_with("//")) return std::min(text.find('\n'), text.size());
  if (text.starts_with("/*")) return std::min(text.find("*/", 2), text.size() - 2) + 2;
  if (!text.starts_with('"')) return 0;
  std::size_t end = 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  return std::min(end + 1, text.size());
}

std::string with_non_finite_quoted(std::string_view text) {
  std::string quoted;
  while (!text.empty()) {
    std::size_t word = 0;
    for (const std::string_view name : {"Infinity", "-Infinity", "NaN"}) {
      if (text.starts_with(name)) word = name.size();
    }
    const std::size_t length = std::max({word, string_or_comment(text), std::size_t{1}});
    const char* quote = word > 0 ? "\"" : "";
    quoted.append(quote).append(text.substr(0, length)).append(quote);
    text.remove_prefix(length);
  }
  return quoted;
}

}  // namespace

Place Place::child(std::string_view name) const {
  return {file, key.empty() ? std::string(name) : fmt::format("{}.{}", key, name)};
}

Place Place::item(std::size_t index) const { return {file, fmt::format("{}[{}]", key, index)}; }

std::string Place::text() const {
  if (file.empty()) return key.empty() ? "the input" : key;
  return key.empty() ? file.string() : fmt::format("{}: {}", file.string(), key);
}

Path Place::resolve(const Path& relative) const {
  return std::filesystem::absolute(file.parent_path() / relative);
}

void Place::fail(std::string_view problem) const { throw InputError(text(), problem); }

Json parse_json(std::string_view text, std::string_view origin) {
  std::vector<std::set<std::string>> open_objects;
  const auto guard = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > kMaxNesting) {
      throw InputError(origin, fmt::format("is nested more than {} deep; flatten it", kMaxNesting));
    }
    if (event == Json::parse_event_t::object_start) open_objects.emplace_back();
    if (event == Json::parse_event_t::object_end) open_objects.pop_back();
    if (event == Json::parse_event_t::key &&
        !open_objects.back().insert(parsed.get<std::string>()).second) {
      throw InputError(origin, fmt::format("the key {} appears twice; keep one", parsed.dump()));
    }
    // Nothing is kept: under a callback, the library takes quadratic time over a list of objects.
    return event == Json::parse_event_t::object_start ||
           event == Json::parse_event_t::array_start || event == Json::parse_event_t::key;
  };
  try {
    std::ignore = Json::parse(text, guard, true, true);
    return Json::parse(text, nullptr, true, true);
  } catch (const Json::exception& error) {
    throw InputError(origin, fmt::format("{}. Correct the JSON there (UTF-8, double quotes, no "
                                         "comma before a closing bracket)",
                                         without_library_tag(error.what())));
  }
}

Json parse_record(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size() && depth <= kMaxNesting; ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == '"') {
      quoted = !quoted;
    } else if (!quoted) {
      depth += (text[i] == '[' || text[i] == '{') - (text[i] == ']' || text[i] == '}');
    }
  }
  return depth > kMaxNesting ? Json(Json::value_t::discarded) : Json::parse(text, nullptr, false);
}

Json read_json(const Path& path) { return parse_json(read_file(path), path.string()); }

Json detail::parse_python_json(std::string_view text, std::string_view origin) {
  return parse_json(with_non_finite_quoted(text), origin);
}

Json read_python_json(const Path& path) {
  return detail::parse_python_json(read_file(path), path.string());
}

// A list of numbers stands on one line.
std::string json_text(const Json& value) {
  std::istringstream lines(value.dump(2, ' ', false, Json::error_handler_t::replace));
  std::string text;
  bool joined = false;
  for (std::string line; std::getline(lines, line);) {
    const std::size_t start = line.find_first_not_of(' ');
    const bool number = line[start] == '-' || std::isdigit(line[start] & 0xFF) != 0;
    if (!text.empty() && (number || (joined && line[start] == ']'))) {
      text.pop_back();
      if (text.back() == ',') text += ' ';
      line.erase(0, start);
    }
    text += line + '\n';
    joined = number;
  }
  return text;
}

std::string json_string(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

void set_key(Json& document, std::string_view assignment) {
  const std::size_t equals = assignment.find('=');
  if (equals == std::string_view::npos || equals == 0) {
    throw InputError(assignment, "is not a setting; write key.path=value");
  }
  const std::string_view text = assignment.substr(equals + 1);
  const Json value = Json::accept(text) ? parse_json(text, assignment) : Json(text);

  std::string_view path = assignment.substr(0, equals);
  Json* parent = &document;
  for (int depth = 0; path.find('.') != std::string_view::npos; ++depth) {
    if (depth == kMaxNesting) throw InputError(assignment, "names no key; shorten its path");
    const std::size_t dot = path.find('.');
    parent = &member_to_set(*parent, std::string(path.substr(0, dot)), assignment);
    path.remove_prefix(dot + 1);
  }
  const std::string name(path);
  member_to_set(*parent, name, assignment) = value;
  if (value.is_null() && parent->is_object() && !parent->contains("base")) parent->erase(name);
}

}  // namespace moesim
