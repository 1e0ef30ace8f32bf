// Finds what a user's runs add to the published evidence. There are few runs and many effects, so
// it works on the covariance of the runs, as a Gaussian process does.
#pragma once

#include "calibration/evidence/observations.hpp"
#include "sim/evidence/own_evidence.hpp"

namespace moesim::detail {

struct OwnObservation {
  ObservedRun run;
  // For each pool.
  std::vector<std::vector<OwnLevel>> levels = {};
  std::vector<TermValues> effects = {};  // of own runs, under which it was simulated
};

// Of the rows that ran.
std::vector<OwnObservation> observe_own(const Validation& validation);

OwnRuns solve_own_runs(std::span<const OwnObservation* const> runs);

// Of two sums of terms, with these shares, at a level whose variance is 1.
double term_covariance(const TermValues& a, const TermValues& b);

// What a figure of the user's differs by beyond any effect; 0 if it is not fitted.
double own_scatter(const ObservedFigure& figure);

}  // namespace moesim::detail
