#include "hardware/own_runs.hpp"

#include <algorithm>

namespace moesim {

void describe(Fields& fields, OwnEffect& effect) {
  fields.text({"traits", "What its pools have in common"}, effect.traits);
  fields.integer({"runs", "The number of runs that had such a pool"}, effect.runs);
  fields.numbers({"effects", "The logarithm of a factor on each term"}, effect.effects, {-10, 10});
}

void describe(Fields& fields, OwnRuns& own) {
  fields.integer({"runs", "The number of runs that were fitted"}, own.runs);
  fields.flag({"built_in_timings",
               "The profile's other keys are built in, so another GPU or engine takes its own"},
              own.built_in_timings);
  fields.texts({"terms", "In the order of each group's effects"}, own.terms);
  fields.list({"groups", "A pool has the effects of every group that covers it"}, own.groups);
  const auto whole = [&](const OwnEffect& each) { return each.effects.size() == own.terms.size(); };
  fields.check(std::ranges::all_of(own.groups, whole), "groups",
               "must each have an effect for every term; fit again");
}

}  // namespace moesim
