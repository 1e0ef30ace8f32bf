// Simulated runs as a fit sees them: what each figure would be under other factors.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "calibration/validation/validate.hpp"
#include "sim/evidence/uncertainty.hpp"

namespace moesim::detail {

struct ObservedFigure {
  std::size_t metric = 0;
  double error = 0;  // log(simulated / measured)
  double gain = 1;   // of that, by the logarithm of a factor on every term
  Interval response;
  double scatter = 0;              // of `error`, that no effect explains; 0 if it is only checked
  std::vector<TermValues> shares;  // for each pool
};

struct ObservedRun {
  std::size_t row = 0;  // in the validation
  std::string family;
  std::vector<Traits> traits;       // for each pool, with its family and series
  std::vector<TermValues> factors;  // under which it was simulated
  Circumstances circumstances;
  std::vector<ObservedFigure> figures;

  // A figure is a sum of terms, so its error under other factors needs no simulation.
  double error(const ObservedFigure& figure, std::span<const TermValues> under) const;
};

// Of the rows that ran.
std::vector<ObservedRun> observe(const Validation& validation);

}  // namespace moesim::detail
