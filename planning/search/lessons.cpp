#include "planning/search/lessons.hpp"

#include <algorithm>
#include <cmath>

#include "planning/bottleneck.hpp"
#include "sim/metrics/slo_checks.hpp"

namespace moesim::detail {
namespace {

// What a trial showed of one pool.
struct Showing {
  bool failed = false;
  double pressure = 0;       // of its latencies; 0 if none is limited
  double carried_share = 0;  // of its load, if it was overloaded; otherwise 0
};

// The same design but for its batch limit, a decode pool's budget, or a slower fabric.
bool is_twin(const Design& other, const Design& of) {
  const std::vector<Fabric>& fabrics = of.set->fabrics();
  return other.replica.shape == of.replica.shape && other.replica.storing == of.replica.storing &&
         other.phase() == of.phase() && other.stack.engine == of.stack.engine &&
         other.stack.drafts == of.stack.drafts &&
         (of.phase() == Phase::kDecode ||
          other.replica.max_batch_tokens == of.replica.max_batch_tokens) &&
         fabrics[other.stack.fabric].gbit_per_s <= fabrics[of.stack.fabric].gbit_per_s;
}

// No small change saves a design that misses by far, unless it is a smaller budget: that may let
// its steps replay a CUDA graph.
bool is_kin(const Design& other, const Design& of) {
  return other.replica.shape == of.replica.shape &&
         other.replica.storing.weights == of.replica.storing.weights &&
         other.phase() == of.phase() && other.stack == of.stack &&
         other.replica.max_batch_tokens >= of.replica.max_batch_tokens;
}

void note_failure(Design& design, const Duty& duty, const Goal& goal, const Showing& showing) {
  constexpr double kNoBetter = 0.99;
  constexpr double kFarMiss = 1.5;
  const double needed = design.curve.speed_for(duty);
  const bool narrowly =
      !goal.thorough && showing.carried_share == 0 && showing.pressure < kNearMiss;
  for (Design& other : design.set->designs()) {
    const bool alike =
        is_twin(other, design) || (showing.pressure > kFarMiss && is_kin(other, design));
    if (alike && other.curve.speed_for(duty) >= kNoBetter * needed)
      other.failures.push_back({duty.load, goal.confidence, narrowly || &other != &design});
  }
}

void learn(Design& design, const Duty& duty, const Goal& goal, const Showing& showing) {
  constexpr double kLeastGap = 0.02;
  constexpr double kLeastNoise = 0.02;
  // The further a trial is from its limits, the more of its lesson rests on the estimate's curve.
  constexpr double kNoiseForGap = 0.25;
  constexpr double kNoLimits = 1e6;
  if (showing.failed) note_failure(design, duty, goal, showing);
  Duty as_tried = duty;
  as_tried.most_tpot_ms = INFINITY;
  const double needed = std::log(design.curve.speed_for(as_tried));
  double speed = design.speed.mean;
  if (showing.pressure > 0) speed = std::log(design.curve.speed_for(as_tried, showing.pressure));
  if (showing.carried_share > 0 && !duty.in_clients)
    speed = std::log(design.curve.speed_for(as_tried, kNoLimits) * showing.carried_share);
  // Where the curve cannot account for the verdict, that only bounds the speed.
  if (showing.failed && speed > needed - kLeastGap)
    speed = std::min(design.speed.mean, needed - kLeastGap);
  if (!showing.failed && speed < needed) speed = std::max(design.speed.mean, needed);
  if (speed != design.speed.mean)
    design.set->observe(design, speed, kLeastNoise + kNoiseForGap * std::abs(speed - needed));
}

double carried_share(const Result& result) {
  const SteadyState& steady = result.lasting();
  if (!result.overloaded || !steady.sustained_requests_per_s || !steady.offered_requests_per_s)
    return 0;
  return std::clamp(*steady.sustained_requests_per_s / *steady.offered_requests_per_s, 0.1, 1.0);
}

// As the estimate counts them, which knows of more limits than the batch's.
bool fills_its_seats(const Result& result, const Proposal& proposal) {
  const std::vector<double>& running = result.series.running;
  return !running.empty() &&
         std::ranges::max(running) >
             proposal.main->curve.points.back().clients * result.scenario.deployment.pool.replicas;
}

// A backlog can also grow in a decode pool that has room for it.
bool queues_for_prefill(const Result& result, double ttft_pressure) {
  constexpr double kLongWait = 0.7;  // of TTFT
  return ttft_pressure > 1 ||
         result.latency_ms.queue.mean > kLongWait * result.latency_ms.ttft.mean;
}

}  // namespace

void learn_from(const Trial& trial, bool passed, const Proposal& proposal, const Goal& goal) {
  const Result& result = trial.result;
  const Duties duties = duties_of(proposal, goal);
  const bool closed = duties.main.in_clients;
  double ttft = 0;
  double token = 0;
  bool missed_latency = result.overloaded || result.interrupted;
  for (const SloCheck& check : result.slo.checks) {
    if (!check.key.ends_with("_ms") && !(check.floor && closed)) continue;
    double& pressure = detail::limited_figure(check.key).starts_with("ttft") ? ttft : token;
    pressure = std::max(pressure, slo_pressure(check));
    missed_latency |= !check.met;
  }
  if (!passed && !missed_latency) {
    // Drops, rejections or memory. That counts against similar designs, as slowness would.
    return learn(*proposal.main, duties.main, goal, {true, std::max(trial.pressure, 1.0)});
  }
  const double carried = carried_share(result);
  if (proposal.prefill == nullptr)
    return learn(*proposal.main, duties.main, goal, {!passed, std::max(ttft, token), carried});

  // Requests queue for the prefill pool, unless the decode pool has no seat for them.
  const bool queued = !passed && (ttft > 1 || result.overloaded);
  const bool seatless =
      queued && (decode_pool_is_full(result) || fills_its_seats(result, proposal) ||
                 !queues_for_prefill(result, ttft));
  const bool prefill_failed = queued && !seatless;
  if (!prefill_failed || token > 1)
    learn(*proposal.main, duties.main, goal, {!passed, token, seatless ? carried : 0});
  if (!seatless) learn(*proposal.prefill, duties.prefill, goal, {prefill_failed, ttft, carried});
}

void rule_out(const Proposal& proposal, const Goal& goal) {
  proposal.main->failures.push_back({duties_of(proposal, goal).main.load, goal.confidence});
}

}  // namespace moesim::detail
