#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <string_view>

#include "core/files.hpp"

namespace moesim {

// Only declared here. The few files that look inside one include <nlohmann/json.hpp>.
using Json = nlohmann::ordered_json;

// Where a value came from, for error messages and relative paths.
struct Place {
  Path file;
  std::string key = {};  // such as "workload.classes[2].share"

  Place child(std::string_view name) const;
  Place item(std::size_t index) const;
  std::string text() const;
  Path resolve(const Path& relative) const;
  [[noreturn]] void fail(std::string_view problem) const;
};

// Comments are allowed. Bad syntax, a repeated key or absurd nesting is an InputError that starts
// with `origin`.
Json parse_json(std::string_view text, std::string_view origin);
Json read_json(const Path& path);
// The same, but the bare Infinity, -Infinity and NaN that Python writes are read as text.
Json read_python_json(const Path& path);
// For the many records of a log: quicker, and bad syntax or absurd nesting gives a discarded value.
Json parse_record(std::string_view text);

// Indented, with a final newline.
std::string json_text(const Json& value);
// In quotes. Bytes that are not UTF-8 are replaced.
std::string json_string(std::string_view text);

// Applies "key.path=value". The value is JSON if it parses, and text otherwise; null removes the
// key. A key below a catalog name turns the name into {"base": name}.
void set_key(Json& document, std::string_view assignment);

namespace detail {
// Python writes Infinity and NaN, which are not JSON. They are read as text.
Json parse_python_json(std::string_view text, std::string_view origin);
}  // namespace detail

}  // namespace moesim
