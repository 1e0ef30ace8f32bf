// Where the fit of each kind of entry starts: what the physics suggests. A term that starts at 0
// stays out of the formula.
#pragma once

#include "hardware/fits.hpp"

namespace moesim::detail {

KernelFit start_for(KernelKey key);
CollectiveFit start_for(CollectiveKey key, int most_ranks);

}  // namespace moesim::detail
