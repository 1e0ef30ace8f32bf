#include "planning/search/hunt.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "sim/steady/timescales.hpp"

namespace moesim {
namespace {

constexpr std::size_t kRoundSize = 4;
// The climb skips clusters that cost little more than one that failed; undercutting returns to
// them.
constexpr double kClimbRatio = 1.2;
constexpr std::int64_t kLongestCheckedRun = 100'000;  // requests

auto merit(const Entrant& entrant) {
  return std::tuple{entrant.tco_usd, entrant.candidate.roundings, entrant.pressure};
}

bool in_lot(const Entrant& entrant, const Market::Lot& lot) {
  return entrant.space == lot.space && entrant.candidate.nodes == lot.nodes;
}

}  // namespace

Hunt::Hunt(Trials& trials, const Scenario& scenario)
    : trials_(&trials),
      peak_(trials.demand().peak),
      seeds_(planning_of(scenario).seeds),
      market_(scenario, trials.demand()) {}

// With the other seeds, and with the workload as it is written, as `moesim run --check` has it.
bool Hunt::confirm(Entrant& entrant) {
  const Scenario scenario = entrant.scenario();
  std::vector<char> met(seeds_, 1);
  bool too_short = false;
  for_each_index(met.size(), [&](std::size_t i) {
    if (i > 0) {
      const Trial trial = trials_->test(reseeded(scenario, static_cast<int>(i)), peak_);
      met[i] = static_cast<char>(trial.holds && trial.result.slo.met);
    } else if (trials_->demand().requests <= kLongestCheckedRun) {
      const Result written = trials_->run_as_written(scenario);
      met[i] = static_cast<char>(written.slo.met);
      too_short = written.long_run.has_value();
    }
  });
  if (std::count(met.begin() + 1, met.end(), 0) > 0) return false;
  if (met[0] != 0) return true;
  // A few requests can miss by chance, or by starting cold. A longer run would only hide an
  // incident.
  entrant.lengthened = too_short && scenario.workload.rate_per_s &&
                       scenario.workload.trace.empty() && !detail::has_one_off_events(scenario);
  return entrant.lengthened && trials_->run_as_written(entrant.scenario()).slo.met;
}

// Returns whether the best became cheaper.
bool Hunt::choose_best() {
  std::vector<Entrant*> passed;
  for (Entrant& entrant : shortlist_.entrants()) {
    if (entrant.meets) passed.push_back(&entrant);
  }
  std::ranges::stable_sort(passed, {}, [](const Entrant* entrant) { return merit(*entrant); });
  for (Entrant* entrant : passed) {
    entrant->confirmed = entrant->meets = entrant->confirmed || confirm(*entrant);
    if (!entrant->confirmed) continue;
    const Entrant* before = std::exchange(best_, entrant);
    return before == nullptr || entrant->tco_usd < before->tco_usd;
  }
  return false;
}

void Hunt::climb() {
  double next_tco_usd = 0;
  for (Market::Lot& lot : market_.lots()) {
    if (lot.tco_usd < next_tco_usd && &lot != &market_.lots().back()) continue;
    market_.open(lot, shortlist_);
    shortlist_.try_next(*trials_, peak_, 2, [&](const Entrant& entrant) {
      return in_lot(entrant, lot) && entrant.candidate.likely_load >= peak_;
    });
    if (choose_best()) return;
    next_tco_usd = lot.tco_usd * kClimbRatio;
  }
}

void Hunt::undercut(double tco_usd, int attempts) {
  for (int failures = 0; failures < attempts;) {
    if (best_ != nullptr) tco_usd = std::min(tco_usd, best_->tco_usd);
    for (Market::Lot& lot : market_.lots()) {
      if (lot.tco_usd < tco_usd) market_.open(lot, shortlist_);
    }
    const std::vector<Entrant*> tried =
        shortlist_.try_next(*trials_, peak_, kRoundSize, [&](const Entrant& entrant) {
          return entrant.tco_usd < tco_usd && within_bounds(entrant);
        });
    if (tried.empty()) return;
    for (const Entrant* entrant : tried) failures += entrant->pressure >= kFarBeyondLimit ? 2 : 1;
    if (choose_best()) failures = 0;
  }
}

void Hunt::polish(int attempts) {
  for (const bool finer : {true, false}) {
    for (int tried = 0; best_ != nullptr && tried < attempts / 2; tried += kRoundSize) {
      shortlist_.try_next(*trials_, peak_, kRoundSize, [&](const Entrant& entrant) {
        return entrant.tco_usd == best_->tco_usd && within_bounds(entrant) &&
               entrant.candidate.roundings <= best_->candidate.roundings - static_cast<int>(finer);
      });
      choose_best();
    }
  }
}

// Cluster by cluster, so that a search that is stopped has a best so far.
void Hunt::exhaust() {
  for (Market::Lot& lot : market_.lots()) {
    market_.open(lot, shortlist_);
    std::vector<Entrant*> all;
    for (Entrant& entrant : shortlist_.entrants()) {
      if (!entrant.tried) all.push_back(&entrant);
    }
    shortlist_.try_all(*trials_, peak_, all);
    choose_best();
  }
}

void Hunt::approach() {
  shortlist_.try_next(*trials_, peak_, 2, [](const Entrant& /*any*/) { return true; });
  const Demand& demand = trials_->demand();
  const double rate = demand.kind == Demand::Kind::kClients ? 1 : peak_ * demand.turns;
  std::vector<std::pair<double, Entrant*>> ranked;
  for (Entrant& entrant : shortlist_.entrants()) {
    if (!entrant.tried)
      ranked.emplace_back(entrant.space->estimated_pressure(entrant.candidate, rate), &entrant);
  }
  std::ranges::stable_sort(ranked, {}, [](const auto& each) { return each.first; });
  std::vector<Entrant*> chosen;
  for (const auto& [pressure, entrant] : ranked) {
    if (chosen.size() < kRoundSize && std::isfinite(pressure)) chosen.push_back(entrant);
  }
  shortlist_.try_all(*trials_, peak_, chosen);
  choose_best();
}

std::vector<std::pair<Entrant*, double>> Hunt::fastest_up_to(double tco_usd,
                                                             double requests_per_s) {
  std::vector<std::pair<Entrant*, double>> fastest;
  if (best_ == nullptr) return fastest;
  double next_tco_usd = best_->tco_usd;
  for (Market::Lot& lot : market_.lots()) {
    if (lot.tco_usd < next_tco_usd || lot.tco_usd > tco_usd) continue;
    next_tco_usd = lot.tco_usd * kClimbRatio;
    market_.open(lot, shortlist_);
    std::pair<Entrant*, double> pick{nullptr, INFINITY};
    for (Entrant& entrant : shortlist_.entrants()) {
      // The estimate is hopeful, so it is asked for room to spare.
      if (entrant.tried || !in_lot(entrant, lot) ||
          entrant.candidate.likely_load * entrant.doubt < 1.25 * peak_)
        continue;
      const double tpot_ms = entrant.space->estimated_tpot_ms(entrant.candidate, requests_per_s);
      if (tpot_ms < pick.second) pick = {&entrant, tpot_ms};
    }
    if (pick.first != nullptr) fastest.push_back(pick);
  }
  return fastest;
}

}  // namespace moesim
