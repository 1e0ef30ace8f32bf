// What is different in a scenario whose model is a vision model.
#pragma once

#include "sim/scenario/memory.hpp"
#include "sim/scenario/scenario.hpp"

namespace moesim {

// Refuses the settings that need text, a KV cache or a recording.
void refuse_text_settings(const Scenario& scenario);

// The scenario once for each block, with that block as its model and a router of its own.
std::vector<Scenario> block_scenarios(const Scenario& scenario);

// Fills in the weights, the activations, and as a request's footprint its image.
void add_vision_memory(const Scenario& scenario, const VisionModel& vision, const Pool& pool,
                       MemoryPlan& plan);

namespace detail {

class Modality;
// All of the above, for the rest of the simulator.
const Modality& image_modality();

}  // namespace detail
}  // namespace moesim
