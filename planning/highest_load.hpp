// Finds, by simulating at several loads, the highest that a deployment carries within its SLO.
#pragma once

#include "planning/trials.hpp"

namespace moesim {

// The two trials on either side of the highest load within the SLO.
struct LoadEdge {
  std::optional<Trial> within;  // absent if no load is light enough
  std::optional<Trial> beyond;  // absent if the heaviest load tried is still within it

  double load() const { return within ? within->load : 0; }
};

// The ratios to which loads are told apart: for a reported load, and for a bound or a trend.
constexpr double kFineLoads = 1.02;
constexpr double kRoughLoads = 1.05;

// Steps away from `guess` by ever larger ratios, starting with `step`, and then bisects. It assumes
// that more load never makes a limit easier to meet.
LoadEdge find_edge(Trials& trials, const Scenario& scenario, double guess, double step,
                   double resolution);

}  // namespace moesim
