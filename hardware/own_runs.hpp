// What a user's own serving runs add to the published evidence. A profile stores it, and
// sim/evidence/own_evidence.hpp applies it.
#pragma once

#include <string>
#include <vector>

#include "core/fields.hpp"

namespace moesim {

// Of the pools that share some traits with the runs.
struct OwnEffect {
  std::string traits;
  int runs = 0;
  std::vector<double> effects;  // the logarithm of a factor on each term
};

struct OwnRuns {
  int runs = 0;
  bool built_in_timings = false;  // so another GPU or engine takes its own
  std::vector<std::string> terms;
  std::vector<OwnEffect> groups;
};

void describe(Fields& fields, OwnEffect& effect);
void describe(Fields& fields, OwnRuns& own);

}  // namespace moesim
