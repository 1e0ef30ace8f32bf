#include "planning/search/best_layout.hpp"

#include <algorithm>

#include "planning/highest_load.hpp"
#include "planning/search/shortlist.hpp"

namespace moesim {
namespace {

constexpr std::size_t kRaceSize = 4;

// Low enough for requests to be served alone.
double lightest_load(const Demand& demand) {
  return demand.kind == Demand::Kind::kClients ? 1 : 1e-3;
}

}  // namespace

// A race: each challenger gets one run at just over the record, and only one that holds is
// measured.
FoundLayout best_layout(Trials& trials, const Scenario& scenario) {
  const Demand& demand = trials.demand();
  LayoutSpace space(scenario, demand, LayoutSpace::Precisions::kAsGiven);
  Shortlist shortlist;
  for (const Candidate& candidate : space.list(scenario.cluster.nodes).candidates)
    shortlist.add({&space, candidate});
  if (shortlist.entrants().empty()) return {resolve(scenario)};  // which says what would fit

  const Entrant* best = nullptr;
  double record = 0;
  for (int failures = 0; failures < planning_of(scenario).attempts / 2 + 1;) {
    const double bar =
        std::max(record * kRoughLoads,
                 demand.kind == Demand::Kind::kClients ? record + 1 : lightest_load(demand));
    std::vector<Entrant*> raced = shortlist.try_next(
        trials, bar, best == nullptr && failures == 0 ? 1 : kRaceSize, [&](const Entrant& entrant) {
          return best == nullptr || entrant.candidate.greatest_load >= bar;
        });
    if (raced.empty()) break;
    failures += static_cast<int>(raced.size());
    std::erase_if(raced, [](const Entrant* entrant) { return !entrant->holds; });
    if (raced.empty()) continue;

    std::ranges::stable_sort(raced, {}, &Entrant::pressure);
    const double guess =
        record > 0 ? bar * kRoughLoads : std::max(bar, 0.7 * raced[0]->candidate.likely_load);
    best = raced[0];
    record = std::max(bar, find_edge(trials, best->scenario(), guess, 1.2, kRoughLoads).load());
    for (std::size_t i = 1; i < raced.size(); ++i)
      raced[i]->tried = false;  // they may beat the new record too
    failures = 0;
  }
  if (best == nullptr) best = shortlist.nearest();
  if (best != nullptr) return {best->scenario(), record};
  throw InputError(std::ranges::find(shortlist.entrants(), true, &Entrant::tried)->refusal);
}

}  // namespace moesim
