#include "reports/references.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/embedded.hpp"
#include "core/schema.hpp"
#include "sim/result.hpp"

namespace moesim {

std::span<const EmbeddedFile> starting_scenarios();

namespace {

Json scenario_keys() {
  Scenario scenario;
  Json schema = fields_schema([&](Fields& fields) {
    std::string text;
    Path file;
    fields.text({"$schema", "For editors; moesim ignores it"}, text);
    fields.path({"base", "Another scenario, which this one changes"}, file);
    describe(fields, scenario);
  });
  schema["if"] = {{"required", {"base"}}};
  schema["else"] = {{"required", schema["needs"]}};
  return schema;
}

std::string schema_lines(const Json& value, const std::string& indent) {
  std::string line = value.dump();
  if (!value.is_object() || line.find("\"description\":", 2) == line.npos) return line;
  std::string text;
  for (const auto& entry : value.items()) {
    text += fmt::format("{}\n{} {}: {}", text.empty() ? "{" : ",", indent, json_string(entry.key()),
                        schema_lines(entry.value(), indent + " "));
  }
  return text + "}";
}

}  // namespace

std::string scenario_schema() { return schema_lines(scenario_keys(), "") + "\n"; }

std::string scenario_reference() { return reference_tables(scenario_keys(), true); }

std::string result_reference() {
  Result result;
  Json schema = fields_schema([&](Fields& fields) { describe(fields, result); });
  schema["properties"]["scenario"].erase("properties");
  return reference_tables(schema, false);
}

std::string starting_scenario(std::string_view schema_file) {
  std::string text(starting_scenarios()[0].text);
  return text.insert(text.find("{\n") + 2,
                     fmt::format("  \"$schema\": {},\n", json_string(schema_file)));
}

}  // namespace moesim
