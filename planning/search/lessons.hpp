// What a search takes from a trial: which pool fell short, and how fast each really is.
#pragma once

#include "planning/search/sizing.hpp"

namespace moesim::detail {

// A rough trial that misses a limit by less than this factor might pass if it went on.
constexpr double kNearMiss = 1.1;

// Updates the beliefs of the designs' sets. If it has not `passed`, the pool that fell short is
// never proposed at that load again.
void learn_from(const Trial& trial, bool passed, const Proposal& proposal, const Goal& goal);

// For a failure that says nothing of speed.
void rule_out(const Proposal& proposal, const Goal& goal);

}  // namespace moesim::detail
