#include "planning/search/candidate_queue.hpp"

#include <algorithm>
#include <cmath>

#include "sim/metrics/slo_checks.hpp"

namespace moesim::detail {
namespace {

// Whether they differ only in replica count, precisions, redundant experts and batch limits. If the
// estimate was too high for one of them, it is probably too high for the other.
bool similar_layouts(const CandidateRecord& a, const CandidateRecord& b) {
  return a.candidate.main.shape == b.candidate.main.shape &&
         a.candidate.prefill.has_value() == b.candidate.prefill.has_value() &&
         a.space->base().cluster.node.name == b.space->base().cluster.node.name;
}

// The estimated load, scaled by the confidence in it. Among candidates that are estimated to carry
// no load at all, the one with the lowest idle latency comes first.
double priority_of(const CandidateRecord& record) {
  constexpr double kTieBreak = 1e-6;
  const Candidate& candidate = record.candidate;
  return (candidate.likely_load + kTieBreak / (1 + candidate.idle_pressure)) * record.confidence;
}

void simulate_candidate(Trials& trials, double load, CandidateRecord& record) {
  record.tried = true;
  try {
    const Trial trial = trials.test(record.scenario(), load);
    const SloCheck* tightest = tightest_check(trial.result.slo);
    record.holds = trial.holds;
    record.meets = trial.holds && trial.result.slo.met;
    record.pressure = trial.holds && !record.meets && tightest != nullptr ? slo_pressure(*tightest)
                                                                          : trial.pressure;
    record.requests = trial.result.requests.arrived;
    record.tpot_ms = trial.result.latency_ms.tpot.mean;
    record.requests_per_s = trial.result.throughput.requests_per_s;
  } catch (const InputError& error) {  // a setting of the scenario rules this layout out
    record.refusal = error.what();
  }
}

}  // namespace

Scenario CandidateRecord::scenario() const {
  Scenario made = space->scenario_of(candidate);
  if (lengthened) {
    made.workload.requests.reset();
    made.workload.duration_s.reset();
  }
  return made;
}

std::vector<CandidateRecord*> CandidateQueue::try_next(Trials& trials, double load,
                                                       std::size_t count, const Filter& wanted) {
  std::vector<CandidateRecord*> open;
  for (CandidateRecord& record : records_) {
    if (!record.tried && wanted(record)) open.push_back(&record);
  }
  std::ranges::stable_sort(open, std::greater{},
                           [](const CandidateRecord* record) { return priority_of(*record); });

  std::vector<CandidateRecord*> chosen;
  for (const bool distinct_layouts : {true, false}) {
    for (CandidateRecord* record : open) {
      if (chosen.size() == count) break;
      const auto repeats = [&](const CandidateRecord* other) {
        return distinct_layouts ? similar_layouts(*other, *record) : other == record;
      };
      if (std::ranges::none_of(chosen, repeats)) chosen.push_back(record);
    }
  }
  try_all(trials, load, chosen);
  return chosen;
}

void CandidateQueue::try_all(Trials& trials, double load,
                             const std::vector<CandidateRecord*>& chosen) {
  for_each_index(chosen.size(),
                 [&](std::size_t i) { simulate_candidate(trials, load, *chosen[i]); });
  for (const CandidateRecord* record : chosen) {
    if (!record->meets) learn_from(*record);
  }
}

// Lowers the confidence in similar layouts: slightly after a near miss, and most after a refusal.
// Those estimated to carry over 20% more than the failed one keep theirs.
void CandidateQueue::learn_from(const CandidateRecord& failed) {
  const double discount =
      failed.refusal.empty() ? std::clamp(1 / (failed.pressure * failed.pressure), 0.4, 0.9) : 0.1;
  for (CandidateRecord& record : records_) {
    if (record.candidate.likely_load <= 1.2 * failed.candidate.likely_load &&
        similar_layouts(record, failed))
      record.confidence *= discount;
  }
}

const CandidateRecord* CandidateQueue::nearest() const {
  const CandidateRecord* nearest = nullptr;
  for (const CandidateRecord& record : records_) {
    if (!record.tried || !record.refusal.empty()) continue;
    if (nearest == nullptr || record.pressure < nearest->pressure) nearest = &record;
  }
  return nearest;
}

}  // namespace moesim::detail
