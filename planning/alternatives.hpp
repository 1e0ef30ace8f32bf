// The plans that `moesim plan` sets beside its winner: on other nodes, surer, faster, and
// unrounded.
#pragma once

#include "planning/cheapest.hpp"
#include "planning/search/hardware_search.hpp"

namespace moesim::detail {

Scenario named_scenario(const Outcome& outcome);
Contender contender_of(const Outcome& outcome);
// As simulated, with no handicap.
double likely_highest_load(const Outcome& outcome);

// Adds what became of one node type's designs, when the winner costs `usd`.
void count_designs(PlanSearch& search, const Goal& goal, double usd, SearchTally& tally);

// The best of each node type, and of a pair if that is the winner. The winner is first, and the
// rest are in order of present cost.
std::vector<const Outcome*> best_of_each_node(HardwareSearch& search, const Goal& goal,
                                              const Outcome& winner);

// That the first would also be the cheapest on real systems, each as much slower or faster than
// simulated as its evidence allows, and each then resized by whole nodes.
double chance_of_being_cheapest(const std::vector<const Outcome*>& outcomes);

// For greater chances than the winner's own, the cheapest found on its hardware.
std::vector<Outcome*> surer_plans(const HardwareSearch::Found& winner, double chance,
                                  double attempts);
// The winner, and then ever dearer plans with a lower TPOT.
std::vector<Contender> faster_plans(const HardwareSearch::Found& winner);

// What has fewer bits than in the checkpoint, such as "weights in 4-bit nvfp4, not 8-bit fp8".
std::vector<std::string> roundings_of(const Scenario& chosen);

}  // namespace moesim::detail
