#pragma once

#include <string>

#include "planning/sweep/sweep.hpp"

namespace moesim {

// Such as "deployment.tp=2 workload.rate_per_s=10".
std::string point_text(const SweepResult& sweep, const SweepPoint& point);
// Such as "SLO met", "overloaded" or "not run".
std::string_view point_verdict(const SweepPoint& point);
// Sentences, the main one first.
std::vector<std::string> sweep_verdict(const SweepResult& sweep);
// Those of all points, once each.
Warnings sweep_warnings(const SweepResult& sweep);

std::string sweep_text(const SweepResult& sweep, const Path& folder);
std::string sweep_json(SweepResult sweep);
std::string sweep_csv(const SweepResult& sweep);

}  // namespace moesim
