#pragma once

#include "calibration/validation/cost_terms.hpp"
#include "core/parallel.hpp"

namespace moesim {

// How one run's predictions depend on the engine costs, near one value of them.
struct Sensitivity {
  struct Figure {
    std::size_t metric = 0;
    double error = 0;    // log(predicted / measured)
    CostTerms slopes{};  // of that, by the logarithm of each term
  };

  CostTerms at{};
  std::vector<Figure> figures;  // none if the run fails
};

// Simulates each run at its `costs`, and again with each term moved.
std::vector<Sensitivity> sensitivities(std::span<const MeasuredRun> runs,
                                       std::span<const EngineCosts> costs,
                                       const Progress& progress);

}  // namespace moesim
