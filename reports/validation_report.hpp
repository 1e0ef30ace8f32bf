#pragma once

#include <string>

#include "calibration/validation/validate.hpp"

namespace moesim {

std::string validation_text(const Validation& validation);
std::string validation_json(Validation validation);

// Also writes each run's scenario, as it was simulated.
void save_validation(const Validation& validation, const Path& folder);
// What save_validation() will write for these runs, from its folder.
std::vector<Path> validation_files(const std::vector<MeasuredRun>& runs);

void describe_errors(Fields& fields, std::vector<ErrorSummary>& metrics);

// A percentage, or "failed" for the error of a run that could not be simulated.
std::string error_text(double error, bool with_sign = false);

}  // namespace moesim
