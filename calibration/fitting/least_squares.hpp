#pragma once

#include <functional>
#include <vector>

#include "core/fields.hpp"

namespace moesim {

// Gives as many residuals at each call.
using Residuals = std::function<std::vector<double>(const std::vector<double>& parameters)>;

struct SolverSettings {
  int max_iterations = 60;
  double step = 1e-6;       // relative, for derivatives; raise it if the residuals are noisy
  double tolerance = 1e-6;  // stop when the sum of squares falls by a smaller share
};

// The parameters within `bounds` that minimise the sum of squares, by Levenberg-Marquardt. Start
// each one strictly inside its bounds: it moves in proportion to its distance from the nearer one.
std::vector<double> least_squares(const Residuals& residuals, const std::vector<double>& start,
                                  const std::vector<Range>& bounds,
                                  const SolverSettings& settings = {});

// A residual whose square grows only linearly beyond `scale`, so that outliers pull little.
double softened(double residual, double scale);

}  // namespace moesim
