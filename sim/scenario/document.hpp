// A scenario as a file, for the commands that change or rewrite one.
#pragma once

#include <vector>

#include "sim/scenario/scenario.hpp"

namespace moesim::detail {

// As scenario_document(), for a sweep that goes on to change `varied_keys`: what was derived from
// those is left to be worked out again.
Json document_to_vary(const Path& file, const std::vector<std::string>& settings,
                      const std::vector<std::string>& varied_keys);

// As apply_settings(), for a document whose paths start from `place`.
void apply_settings_at(Json& document, const std::vector<std::string>& settings,
                       const Place& place);

// Traces, recordings, placements and counts: what a simulation of the scenario will open.
std::vector<Path> files_named_in(Scenario scenario);

// Whether the file is a result, or a scenario with every default written out, as plan writes one.
bool written_by_moesim(const Path& file);

}  // namespace moesim::detail
