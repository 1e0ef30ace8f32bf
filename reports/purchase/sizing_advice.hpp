// What `plan` says of host memory for KV, and of how much to own.
#pragma once

#include "reports/purchase/advice.hpp"

namespace moesim::detail {

// Each needs a search that had those choices.
Table host_memory_table(const Cheapest& cheapest);
std::string host_memory_sentence(const Cheapest& cheapest);
Table mix_table(const ElasticPlan& plan);
// Puts the mix first, and the fleet that is always there among the reasons.
void advise_mix(const ElasticPlan& plan, Advice& advice);

}  // namespace moesim::detail
