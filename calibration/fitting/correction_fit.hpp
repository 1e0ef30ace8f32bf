// Fits the grid that measurements lay over a kernel's formula.
#pragma once

#include <optional>
#include <span>

#include "hardware/corrections.hpp"

namespace moesim::detail {

struct FormulaError {
  int inputs = 0;
  int outputs = 0;
  double tokens = 0;
  double error = 0;   // log(measured / formula)
  double weight = 1;  // less where the kernel is only a part of what was timed
};

// Absent if nothing is worth correcting.
std::optional<KernelCorrection> fit_correction(std::span<const FormulaError> errors);

}  // namespace moesim::detail
