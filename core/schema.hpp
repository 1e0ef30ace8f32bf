#pragma once

#include <string>

#include "core/fields.hpp"

namespace moesim {

// The keys that `body` visits, as JSON Schema (draft 7). An object that comes twice is a $ref to
// the first. Rules between keys are left to the parser. So are required keys, which a "base" may
// give: they are listed under "needs", which validators ignore.
Json fields_schema(const Fields::Body& body);

// A schema's keys as Markdown tables, one for each object at the top.
std::string reference_tables(const Json& schema, bool with_values);

}  // namespace moesim
