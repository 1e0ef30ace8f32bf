#pragma once

#include "planning/cheapest.hpp"
#include "planning/compare.hpp"

namespace moesim {

// comparison.json and report.html.
void save_comparison(const Comparison& comparison, const Path& folder);

// plan.json, report.html, best.json, launch.txt, and a scenario for each alternative, such as
// runner-up-1.json; or nearest.json, if nothing meets the SLO. Those of an earlier search are
// removed, but for `input`.
void save_cheapest(const Cheapest& cheapest, const Path& folder, const Path& input);

namespace detail {
// All that save_cheapest() may write or remove.
std::vector<std::string> plan_files();
}  // namespace detail

}  // namespace moesim
