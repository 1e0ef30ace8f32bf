#include "planning/sweep/grid.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <set>

#include "core/lines.hpp"
#include "sim/scenario/document.hpp"

namespace moesim {
namespace {

constexpr std::size_t kMostGridPoints = 100'000;

std::vector<std::string> split_at_commas(std::string_view text) {
  std::vector<std::string> parts;
  std::size_t start = 0;
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (letter == '"') quoted = !quoted;
    if (quoted) {
      if (letter == '\\') ++i;
      continue;
    }
    if (letter == '[' || letter == '{') ++depth;
    if (letter == ']' || letter == '}') --depth;
    if (letter != ',' || depth > 0) continue;
    parts.emplace_back(trimmed(text.substr(start, i - start)));
    start = i + 1;
  }
  parts.emplace_back(trimmed(text.substr(start)));
  return parts;
}

VariedKeys parse_variation(std::string_view text) {
  const std::string place = fmt::format("--vary {}", text);
  const std::size_t equals = text.find('=');
  if (equals == text.npos) throw InputError(place, "has no values; write key.path=a,b,c");
  VariedKeys varied{std::string(trimmed(text.substr(0, equals))),
                    split_at_commas(text.substr(equals + 1))};
  std::set<std::string_view> seen;
  for (const std::string& value : varied.values) {
    if (value.empty()) throw InputError(place, "has an empty value; write null to leave a key out");
    if (!seen.insert(value).second)
      throw InputError(place, fmt::format("has {} twice; keep one", value));
  }
  return varied;
}

}  // namespace

std::vector<std::string> VariedKeys::keys() const { return split_at_commas(name); }

std::size_t SweepGrid::size() const {
  std::size_t points = 1;
  for (const VariedKeys& keys : varied) points *= keys.values.size();
  return points;
}

std::vector<std::string> SweepGrid::values_at(std::size_t point) const {
  std::vector<std::string> values(varied.size());
  for (std::size_t i = varied.size(); i-- > 0; point /= varied[i].values.size()) {
    values[i] = varied[i].values[point % varied[i].values.size()];
  }
  return values;
}

Scenario SweepGrid::scenario_at(std::size_t point) const {
  const std::vector<std::string> values = values_at(point);
  Json changed = parse_json(document, source.string());
  std::vector<std::string> settings;
  for (std::size_t i = 0; i < varied.size(); ++i) {
    for (const std::string& key : varied[i].keys()) settings.push_back(key + "=" + values[i]);
  }
  detail::apply_settings_at(changed, settings, Place{source});
  return resolve(from_json<Scenario>(changed, Place{source}));
}

void describe(Fields& fields, VariedKeys& varied) {
  fields.text(required("name", "Keys, joined by commas"), varied.name);
  fields.texts(required("values", "What they take in turn"), varied.values);
  fields.check(!varied.values.empty(), "values", "is empty; add one");
}

void describe(Fields& fields, SweepGrid& grid) {
  fields.path(required("source", "The scenario's file"), grid.source);
  fields.text(required("document", "What it held"), grid.document);
  fields.list(required("varied", "The dimensions"), grid.varied);
}

SweepGrid make_grid(const Path& scenario, const std::vector<std::string>& settings,
                    const std::vector<std::string>& variations) {
  if (variations.empty())
    throw InputError("--vary", "is missing; add one, such as --vary workload.rate_per_s=5,10,20");
  SweepGrid grid{std::filesystem::absolute(scenario), {}, {}};
  std::set<std::string> keys;
  for (const std::string& variation : variations) {
    grid.varied.push_back(parse_variation(variation));
    for (const std::string& key : grid.varied.back().keys()) {
      if (key.empty()) throw InputError("--vary " + variation, "lacks a key; write key.path=a,b,c");
      if (!keys.insert(key).second)
        throw InputError("--vary " + key, "is given twice; list its values once");
    }
    if (grid.size() > kMostGridPoints) {
      throw InputError("--vary",
                       fmt::format("makes over {} points; give fewer values", kMostGridPoints));
    }
  }
  grid.document =
      json_text(detail::document_to_vary(scenario, settings, {keys.begin(), keys.end()}));
  return grid;
}

}  // namespace moesim
