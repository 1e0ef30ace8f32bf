#include "planning/search/layout_search.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "sim/steady/timescales.hpp"

namespace moesim::detail {
namespace {

constexpr std::size_t kRoundSize = 4;
// scale_up() skips clusters that cost less than this times one that failed. try_cheaper() returns
// to them.
constexpr double kScaleUpRatio = 1.2;
constexpr std::int64_t kLongestCheckedRun = 100'000;  // requests

// Lower is better: the cheapest, then the least quantised, then the furthest within the SLO.
auto preference_key(const CandidateRecord& record) {
  return std::tuple{record.tco_usd, record.candidate.roundings, record.pressure};
}

bool runs_on(const CandidateRecord& record, const ClusterOptions::Option& option) {
  return record.space == option.space && record.candidate.nodes == option.nodes;
}

}  // namespace

LayoutSearch::LayoutSearch(Trials& trials, const Scenario& scenario)
    : trials_(&trials),
      peak_(trials.demand().peak),
      seeds_(planning_of(scenario).seeds),
      clusters_(scenario, trials.demand()) {}

// Whether a candidate that passed one trial also meets the SLO with the other seeds, and with the
// workload as it is written, which is what `moesim run --check` judges.
bool LayoutSearch::confirm(CandidateRecord& record) {
  const Scenario scenario = record.scenario();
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
  // A short workload can miss by chance, or by starting cold, so it is run to its steady state
  // instead. Not so if it has a one-off event, such as a fault, which a longer run would dilute.
  record.lengthened = too_short && scenario.workload.rate_per_s &&
                      scenario.workload.trace.empty() && !has_one_off_events(scenario);
  return record.lengthened && trials_->run_as_written(record.scenario()).slo.met;
}

// Makes the most preferred candidate that can be confirmed the best. Returns whether the best
// became cheaper.
bool LayoutSearch::choose_best() {
  std::vector<CandidateRecord*> passed;
  for (CandidateRecord& record : queue_.records()) {
    if (record.meets) passed.push_back(&record);
  }
  std::ranges::stable_sort(passed, {},
                           [](const CandidateRecord* record) { return preference_key(*record); });
  for (CandidateRecord* record : passed) {
    record->confirmed = record->meets = record->confirmed || confirm(*record);
    if (!record->confirmed) continue;
    const CandidateRecord* before = std::exchange(best_, record);
    return before == nullptr || record->tco_usd < before->tco_usd;
  }
  return false;
}

void LayoutSearch::scale_up() {
  double next_tco_usd = 0;
  for (ClusterOptions::Option& option : clusters_.options()) {
    if (option.tco_usd < next_tco_usd && &option != &clusters_.options().back()) continue;
    clusters_.open(option, queue_);
    queue_.try_next(*trials_, peak_, 2, [&](const CandidateRecord& record) {
      return runs_on(record, option) && record.candidate.likely_load >= peak_;
    });
    if (choose_best()) return;
    next_tco_usd = option.tco_usd * kScaleUpRatio;
  }
}

void LayoutSearch::try_cheaper(double tco_usd, int attempts) {
  for (int failures = 0; failures < attempts;) {
    if (best_ != nullptr) tco_usd = std::min(tco_usd, best_->tco_usd);
    for (ClusterOptions::Option& option : clusters_.options()) {
      if (option.tco_usd < tco_usd) clusters_.open(option, queue_);
    }
    const std::vector<CandidateRecord*> tried =
        queue_.try_next(*trials_, peak_, kRoundSize, [&](const CandidateRecord& record) {
          return record.tco_usd < tco_usd && within_bounds(record);
        });
    if (tried.empty()) return;
    for (const CandidateRecord* record : tried)
      failures += record->pressure >= kFarBeyondLimit ? 2 : 1;
    if (choose_best()) failures = 0;
  }
}

void LayoutSearch::refine(int attempts) {
  for (const bool less_quantised : {true, false}) {
    for (int tried = 0; best_ != nullptr && tried < attempts / 2; tried += kRoundSize) {
      queue_.try_next(*trials_, peak_, kRoundSize, [&](const CandidateRecord& record) {
        return record.tco_usd == best_->tco_usd && within_bounds(record) &&
               record.candidate.roundings <=
                   best_->candidate.roundings - static_cast<int>(less_quantised);
      });
      choose_best();
    }
  }
}

// Cluster by cluster, so that a search that is stopped has a best so far.
void LayoutSearch::try_everything() {
  for (ClusterOptions::Option& option : clusters_.options()) {
    clusters_.open(option, queue_);
    std::vector<CandidateRecord*> all;
    for (CandidateRecord& record : queue_.records()) {
      if (!record.tried) all.push_back(&record);
    }
    queue_.try_all(*trials_, peak_, all);
    choose_best();
  }
}

void LayoutSearch::try_nearest() {
  queue_.try_next(*trials_, peak_, 2, [](const CandidateRecord& /*any*/) { return true; });
  const Demand& demand = trials_->demand();
  const double rate = demand.kind == Demand::Kind::kClients ? 1 : peak_ * demand.turns;
  std::vector<std::pair<double, CandidateRecord*>> ranked;
  for (CandidateRecord& record : queue_.records()) {
    if (!record.tried)
      ranked.emplace_back(record.space->estimated_pressure(record.candidate, rate), &record);
  }
  std::ranges::stable_sort(ranked, {}, [](const auto& each) { return each.first; });
  std::vector<CandidateRecord*> chosen;
  for (const auto& [pressure, record] : ranked) {
    if (chosen.size() < kRoundSize && std::isfinite(pressure)) chosen.push_back(record);
  }
  queue_.try_all(*trials_, peak_, chosen);
  choose_best();
}

std::vector<std::pair<CandidateRecord*, double>> LayoutSearch::fastest_up_to(
    double tco_usd, double requests_per_s) {
  std::vector<std::pair<CandidateRecord*, double>> fastest;
  if (best_ == nullptr) return fastest;
  double next_tco_usd = best_->tco_usd;
  for (ClusterOptions::Option& option : clusters_.options()) {
    if (option.tco_usd < next_tco_usd || option.tco_usd > tco_usd) continue;
    next_tco_usd = option.tco_usd * kScaleUpRatio;
    clusters_.open(option, queue_);
    std::pair<CandidateRecord*, double> pick{nullptr, INFINITY};
    for (CandidateRecord& record : queue_.records()) {
      // The estimate leaves out queueing, so it must exceed the peak by a margin.
      if (record.tried || !runs_on(record, option) ||
          record.candidate.likely_load * record.confidence < 1.25 * peak_)
        continue;
      const double tpot_ms = record.space->estimated_tpot_ms(record.candidate, requests_per_s);
      if (tpot_ms < pick.second) pick = {&record, tpot_ms};
    }
    if (pick.first != nullptr) fastest.push_back(pick);
  }
  return fastest;
}

}  // namespace moesim::detail
