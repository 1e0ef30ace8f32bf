// The files that each command may write. Each function throws InputError if one of them is an
// input or another output, so a command calls it once its scenarios are loaded, before any work.
#pragma once

#include "calibration/validation/measured_run.hpp"
#include "cli/command.hpp"

namespace moesim {

void check_run_outputs(const Arguments& arguments, const Scenario& scenario);
void check_compare_outputs(const Arguments& arguments, const std::vector<Scenario>& scenarios);
void check_plan_outputs(const Arguments& arguments, const Scenario& scenario);
void check_frontier_outputs(const Arguments& arguments, const Scenario& scenario);
// After GridSweep's constructor, which reads the inputs of every point.
void check_sweep_outputs(const Arguments& arguments);
void check_validate_outputs(const Arguments& arguments, const std::vector<MeasuredRun>& runs);
void check_serving_fit_outputs(const Arguments& arguments, const std::vector<MeasuredRun>& runs);

}  // namespace moesim
