// Counts the image encoder of a multimodal checkpoint, which takes memory but is not simulated.
#pragma once

#include "models/huggingface/config.hpp"

namespace moesim::detail {

// With its projector to a text model of size `hidden`. `whole` is the outermost config. A tower
// that is absent, or whose sizes it does not give, counts as 0.
double vision_tower_parameters(const HubConfig& whole, int hidden);

}  // namespace moesim::detail
