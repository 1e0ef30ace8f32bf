#pragma once

#include <string>

#include "calibration/fitting/fit.hpp"

namespace moesim {

// `out` is where the profile was saved.
std::string fit_text(const FitResult& result, const Path& out);
std::string fit_json(FitResult result, Path out);

void describe(Fields& fields, ScenarioEffect& effect);

namespace detail {
std::string effect_text(const ScenarioEffect& effect);
}

}  // namespace moesim
