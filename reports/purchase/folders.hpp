#pragma once

#include "planning/cheapest.hpp"
#include "planning/compare.hpp"

namespace moesim {

// comparison.json and report.html.
void save_comparison(const Comparison& comparison, const Path& folder);

// plan.json, report.html, best.json, launch.txt, and a runner-up-N.json for each other node type;
// or nearest.json, if nothing meets the SLO. Those of an earlier search are removed, but for
// `input`.
void save_cheapest(const Cheapest& cheapest, const Path& folder, const Path& input);

}  // namespace moesim
