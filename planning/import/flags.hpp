// An engine's settings in one spelling, whether they came from a command, a config or a log.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "planning/import/shell_script.hpp"
#include "sim/scenario/engine.hpp"

namespace moesim::detail {

// A name has no leading dashes, "-" for "_", and dots between the keys of a nested value. A switch
// is "true" or "false", and a list has commas.
struct Flag {
  std::string name;
  std::string value;
};

using Flags = std::vector<Flag>;

// The last of that name, as engines take it; null if there is none.
const Flag* find_flag(const Flags& flags, std::string_view name);

// A first word that is no flag is the "model".
Flags flags_of_words(const Words& words);
// Of a YAML map, which may be JSON or a Python dict. Throws InputError at `origin`.
Flags flags_of_yaml(const std::string& text, const std::string& origin);
// Adds one, whose value may be such a map.
void add_flag(std::string_view name, std::string_view value, Flags& flags);

// With the engine's aliases replaced.
Flags in_usual_spelling(Flags flags, Engine engine);

}  // namespace moesim::detail
