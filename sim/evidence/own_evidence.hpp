// A user's own serving runs, as further levels of the pooled model. What the published runs leave
// in doubt has sources, such as the model or the engine on this GPU. A run's error is shared among
// them, and each part reaches the pools that have that source in common with the run.
#pragma once

#include "sim/evidence/uncertainty.hpp"

namespace moesim::detail {

struct OwnLevel {
  Traits group;         // the traits of the pool that it goes by
  double variance = 0;  // of the logarithm of a step's time, before any own run
};

// From the widest to the narrowest. `pool` is resolved.
std::vector<OwnLevel> own_levels(const Scenario& scenario, const Pool& pool);

// What own_effects() and a profile call the group.
std::string group_name(const Traits& group);

// The logarithms of the factors that the runs in the pool's profile put on its terms.
TermValues own_effects(const Scenario& scenario, const Pool& pool);

// What those runs leave of the main pool's doubts.
struct OwnKnowledge {
  double left = 1;          // the share of a step's variance
  double scatter_left = 1;  // and of a figure's own
  int runs = 0;             // that have anything in common with the pool
  int same_runs = 0;        // of this very deployment
};

OwnKnowledge own_knowledge(const Scenario& resolved);

}  // namespace moesim::detail
