// Warnings of keys that were accepted and changed nothing, or that were given for other hardware
// or another engine. A key at its default never warns, as a result writes every default out.
#pragma once

#include "sim/result.hpp"

namespace moesim::detail {

// For a finished run. A search chooses the layout and the length of its own trials, so with
// `searching` nothing is said that depends on those.
Warnings unused_key_warnings(const Result& result, bool searching = false);

}  // namespace moesim::detail
