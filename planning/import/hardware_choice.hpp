// The hardware under an imported deployment, which a launch command does not name.
#pragma once

#include "planning/import/pool_settings.hpp"
#include "sim/scenario/scenario.hpp"

namespace moesim::detail {

// Gives the document a node if it has none, as many nodes as it needs, and the KV capacity that the
// pools' logs show. Returns it resolved.
Scenario settle_hardware(const std::vector<ImportedPool>& pools, Json& document,
                         Warnings& warnings);

}  // namespace moesim::detail
