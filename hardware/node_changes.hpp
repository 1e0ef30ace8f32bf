// A node's price and name belong to its GPUs, so changing the GPUs does not inherit them.
#pragma once

#include "core/json.hpp"

namespace moesim::detail {

// Prepares `base`, a node, for the `changes` that are about to be laid over it. Unless they give a
// price, other GPUs get an estimate from the catalog, or else none; a run warns of either.
void revise_node(Json& base, const Json& changes, const Place& place);

// The name of a node's GPU; the node may be in any of its forms. Empty if it cannot be read.
std::string gpu_name_in(Json node, Place place);

}  // namespace moesim::detail
