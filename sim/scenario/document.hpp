// Questions about a scenario as a file.
#pragma once

#include <vector>

#include "sim/scenario/scenario.hpp"

namespace moesim::detail {

// Traces, recordings, placements and counts: what a simulation of the scenario will open.
std::vector<Path> files_named_in(Scenario scenario);

// Whether the file is a result, or a scenario with every default written out, as plan writes one.
bool written_by_moesim(const Path& file);

}  // namespace moesim::detail
