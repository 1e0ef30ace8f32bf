// What serving evidence knows a pool by.
#pragma once

#include <string>
#include <vector>

#include "sim/scenario/scenario.hpp"

namespace moesim::detail {

// Each is "kind=value", such as "engine=vllm" or "model=llama". Only `date` can come more than
// once.
using Traits = std::vector<std::string>;

// `pool` has its defaults.
Traits traits_of(const Scenario& scenario, const Pool& pool);

// The value of the first trait of that kind; empty if there is none.
std::string_view trait_value(const Traits& traits, std::string_view kind);

// When the deployment's engine was built, as 12 x the year + the month from 0; absent if unknown.
std::optional<int> engine_month(const Deployment& deployment);

}  // namespace moesim::detail
