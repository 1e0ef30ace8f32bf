#pragma once

#include "planning/import/import.hpp"

namespace moesim::detail {

// `out` is where the scenario was saved.
std::string import_text(const Imported& imported, const Path& out);
std::string import_json(Imported imported, Path out);

}  // namespace moesim::detail
