#include "planning/search/shortlist.hpp"

#include <algorithm>
#include <cmath>

#include "sim/metrics/slo_checks.hpp"

namespace moesim {
namespace {

// The estimate errs alike for these, as they differ only in size, storing and batch limits.
bool alike(const Entrant& a, const Entrant& b) {
  return a.candidate.main.shape == b.candidate.main.shape &&
         a.candidate.prefill.has_value() == b.candidate.prefill.has_value() &&
         a.space->base().cluster.node.name == b.space->base().cluster.node.name;
}

// Where the estimate allows no load at all, the quickest comes first.
double promise(const Entrant& entrant) {
  constexpr double kTieBreak = 1e-6;
  const Candidate& candidate = entrant.candidate;
  return (candidate.likely_load + kTieBreak / (1 + candidate.idle_pressure)) * entrant.doubt;
}

void simulate_entrant(Trials& trials, double load, Entrant& entrant) {
  entrant.tried = true;
  try {
    const Trial trial = trials.test(entrant.scenario(), load);
    const SloCheck* tightest = tightest_check(trial.result.slo);
    entrant.holds = trial.holds;
    entrant.meets = trial.holds && trial.result.slo.met;
    entrant.pressure = trial.holds && !entrant.meets && tightest != nullptr
                           ? slo_pressure(*tightest)
                           : trial.pressure;
    entrant.requests = trial.result.requests.arrived;
    entrant.tpot_ms = trial.result.latency_ms.tpot.mean;
    entrant.requests_per_s = trial.result.throughput.requests_per_s;
  } catch (const InputError& error) {  // a setting of the scenario rules this layout out
    entrant.refusal = error.what();
  }
}

}  // namespace

Scenario Entrant::scenario() const {
  Scenario made = space->scenario_of(candidate);
  if (lengthened) {
    made.workload.requests.reset();
    made.workload.duration_s.reset();
  }
  return made;
}

std::vector<Entrant*> Shortlist::try_next(Trials& trials, double load, std::size_t count,
                                          const Filter& wanted) {
  std::vector<Entrant*> open;
  for (Entrant& entrant : entrants_) {
    if (!entrant.tried && wanted(entrant)) open.push_back(&entrant);
  }
  std::ranges::stable_sort(open, std::greater{},
                           [](const Entrant* entrant) { return promise(*entrant); });

  std::vector<Entrant*> chosen;
  for (const bool varied : {true, false}) {
    for (Entrant* entrant : open) {
      if (chosen.size() == count) break;
      const auto repeats = [&](const Entrant* other) {
        return varied ? alike(*other, *entrant) : other == entrant;
      };
      if (std::ranges::none_of(chosen, repeats)) chosen.push_back(entrant);
    }
  }
  try_all(trials, load, chosen);
  return chosen;
}

void Shortlist::try_all(Trials& trials, double load, const std::vector<Entrant*>& chosen) {
  for_each_index(chosen.size(), [&](std::size_t i) { simulate_entrant(trials, load, *chosen[i]); });
  for (const Entrant* entrant : chosen) {
    if (!entrant->meets) learn_from(*entrant);
  }
}

// A near miss says little against its like, and nothing against those estimated to do far more.
void Shortlist::learn_from(const Entrant& failed) {
  const double discount =
      failed.refusal.empty() ? std::clamp(1 / (failed.pressure * failed.pressure), 0.4, 0.9) : 0.1;
  for (Entrant& entrant : entrants_) {
    if (entrant.candidate.likely_load <= 1.2 * failed.candidate.likely_load &&
        alike(entrant, failed))
      entrant.doubt *= discount;
  }
}

const Entrant* Shortlist::nearest() const {
  const Entrant* nearest = nullptr;
  for (const Entrant& entrant : entrants_) {
    if (!entrant.tried || !entrant.refusal.empty()) continue;
    if (nearest == nullptr || entrant.pressure < nearest->pressure) nearest = &entrant;
  }
  return nearest;
}

}  // namespace moesim
