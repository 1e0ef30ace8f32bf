#pragma once

#include "calibration/validation/cost_solver.hpp"
#include "calibration/validation/validate.hpp"

namespace moesim {

struct EngineFit {
  CostsByRelease costs;
  Validation before;
  Validation fitted;
  Validation held_out;  // each series, or each run of a lone series, under a fit without it
};

// Learns engine costs from serving runs. `prior` is what is believed before seeing them.
EngineFit fit_engine_costs(std::vector<MeasuredRun> runs, const CostsByRelease& prior,
                           const Progress& progress = {});

// hold_out() of calibration/evidence/evidence_fit.hpp, by series.
Validation leave_one_series_out(std::vector<MeasuredRun> runs, const Progress& progress = {});

}  // namespace moesim
