// Deprecated: Market is now ClusterOptions.
#pragma once

#include "planning/search/cluster_options.hpp"
#include "planning/search/shortlist.hpp"

namespace moesim {

using Market [[deprecated("use find_cheapest()")]] = detail::ClusterOptions;

}  // namespace moesim
