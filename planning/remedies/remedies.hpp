// Advice that was tried: each change is simulated before it is offered.
#pragma once

#include <functional>

#include "core/parallel.hpp"
#include "sim/result.hpp"

namespace moesim {

// Fills in `result.remedies`, and puts them in place of the findings' untried advice. If `stopped`
// says so, it offers what it has tried.
void try_remedies(Result& result, const Progress& progress = {},
                  const std::function<bool()>& stopped = {});

}  // namespace moesim
