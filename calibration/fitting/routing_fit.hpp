#pragma once

#include <optional>

#include "calibration/fitting/routing_match.hpp"
#include "calibration/importers/routing_files.hpp"

namespace moesim {

struct RoutingFit {
  RoutingSettings routing;
  bool from_trace = false;
  std::vector<FigureMatch> figures;  // under another seed than the fit's
  Warnings warnings;
};

// The synthetic router's settings that resemble a recording. Without the model's `experts`, their
// number is the recording's, there are no groups, and for counts k is assumed.
RoutingFit fit_routing(const RoutingRecordings& recordings, const std::optional<Experts>& experts,
                       Warnings warnings = {});

}  // namespace moesim
