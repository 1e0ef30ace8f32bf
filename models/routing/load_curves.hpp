// A compact form of recorded loads that keeps their tail: the few experts that nearly every token
// takes decide what a high capacity factor drops.
#pragma once

#include <optional>
#include <vector>

#include "models/model.hpp"
#include "models/routing/recordings.hpp"
#include "models/routing/settings.hpp"

namespace moesim::detail {

// The layers in groups of like skew, the most even first. A curve's points are closer together at
// the hot end, and it serves any number of experts.
std::vector<LoadCurve> load_curves_of(const ExpertLoad& load);

// The load of each expert, from the hottest.
std::vector<double> loads_along(const LoadCurve& curve, int experts);

// The settings that were fitted to a public recording of a model of this family and shape.
std::optional<RoutingSettings> recorded_routing(const Model& model);

}  // namespace moesim::detail
