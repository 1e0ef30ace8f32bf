// Files that hold their requests inside one JSON document: a benchmark's result, or an agent's
// session.
#pragma once

#include "core/json.hpp"

namespace moesim::detail {

// A list of requests with the usual keys of a trace; null if the file is of no such kind.
// `first_line` is its first that is not blank.
Json requests_in_document(const Path& file, std::string_view first_line, bool only_line);

}  // namespace moesim::detail
