#pragma once

#include "planning/trials.hpp"

namespace moesim {

// The two trials on either side of the highest load within the SLO.
struct LoadEdge {
  std::optional<Trial> within;  // absent if no load is light enough
  std::optional<Trial> beyond;  // absent if the heaviest load tried is still within it

  double load() const { return within ? within->load : 0; }
};

// Loads are told apart to this ratio.
constexpr double kLoadResolution = 1.02;

// Steps away from `guess` by ever larger ratios, starting with `step`, and then bisects. It takes
// more load never to help.
LoadEdge find_edge(Trials& trials, const Scenario& scenario, double guess, double step);

}  // namespace moesim
