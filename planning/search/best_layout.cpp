#include "planning/search/best_layout.hpp"

#include <algorithm>

#include "planning/highest_load.hpp"
#include "planning/search/candidate_queue.hpp"

namespace moesim {
namespace {

using detail::CandidateRecord;

constexpr std::size_t kLayoutsPerRound = 4;

// Low enough for requests to be served alone.
double lightest_load(const Demand& demand) {
  return demand.kind == Demand::Kind::kClients ? 1 : 1e-3;
}

}  // namespace

// Finding a layout's highest load takes many trials. So each candidate first gets a single trial,
// just above the best load so far, and only one that passes it is measured.
FoundLayout best_layout(Trials& trials, const Scenario& scenario) {
  const Demand& demand = trials.demand();
  LayoutSpace space(scenario, demand, LayoutSpace::Precisions::kAsGiven);
  detail::CandidateQueue queue;
  for (const Candidate& candidate : space.list(scenario.cluster.nodes).candidates)
    queue.add({&space, candidate});
  if (queue.records().empty()) return {resolve(scenario)};  // throws, and says what would fit

  const CandidateRecord* best = nullptr;
  double best_load = 0;
  for (int failures = 0; failures < planning_of(scenario).attempts / 2 + 1;) {
    const double target =
        std::max(best_load * kRoughLoads,
                 demand.kind == Demand::Kind::kClients ? best_load + 1 : lightest_load(demand));
    std::vector<CandidateRecord*> tested =
        queue.try_next(trials, target, best == nullptr && failures == 0 ? 1 : kLayoutsPerRound,
                       [&](const CandidateRecord& record) {
                         return best == nullptr || record.candidate.greatest_load >= target;
                       });
    if (tested.empty()) break;
    failures += static_cast<int>(tested.size());
    std::erase_if(tested, [](const CandidateRecord* record) { return !record->holds; });
    if (tested.empty()) continue;

    std::ranges::stable_sort(tested, {}, &CandidateRecord::pressure);
    const double guess = best_load > 0 ? target * kRoughLoads
                                       : std::max(target, 0.7 * tested[0]->candidate.likely_load);
    best = tested[0];
    best_load =
        std::max(target, find_edge(trials, best->scenario(), guess, 1.2, kRoughLoads).load());
    for (std::size_t i = 1; i < tested.size(); ++i)
      tested[i]->tried = false;  // they may also carry more than the new best
    failures = 0;
  }
  if (best == nullptr) best = queue.nearest();
  if (best != nullptr) return {best->scenario(), best_load};
  throw InputError(std::ranges::find(queue.records(), true, &CandidateRecord::tried)->refusal);
}

}  // namespace moesim
