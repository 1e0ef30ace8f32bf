#pragma once

#include <string>

namespace moesim {

// JSON Schema, with one key of the format to a line.
std::string scenario_schema();
// Markdown tables.
std::string scenario_reference();
std::string result_reference();

// A scenario with comments, which names its schema's file.
std::string starting_scenario(std::string_view schema_file);

}  // namespace moesim
