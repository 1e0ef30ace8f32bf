// The changes to a scenario that are worth simulating, given what its run showed.
#pragma once

#include "sim/result.hpp"

namespace moesim::detail {

// Each is "key.path=value", as --set takes it.
using Settings = std::vector<std::string>;

std::vector<Settings> candidate_remedies(const Result& result);

}  // namespace moesim::detail
