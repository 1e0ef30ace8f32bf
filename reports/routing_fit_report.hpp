#pragma once

#include <string>

#include "calibration/fitting/routing_fit.hpp"

namespace moesim {

std::string routing_fit_text(const RoutingFit& fit, const Path& out);
std::string routing_fit_json(RoutingFit fit, Path out);

}  // namespace moesim
