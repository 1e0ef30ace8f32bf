#include "planning/search/estimate.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "planning/search/offers.hpp"
#include "sim/scenario/engine_features.hpp"

namespace moesim {
namespace {

constexpr double kLeastRate = 1e-3;
constexpr double kGreatestRate = 1e5;

// The length that decides a limit such as "ttft_p95_ms".
double length_for(std::string_view key, const Summary& lengths) {
  if (key.ends_with("_mean_ms")) return lengths.mean;
  return key.ends_with("_p50_ms") ? lengths.p50 : lengths.p95;
}

// In the largest of its tiers, which has a copy of the smaller ones. Assumed: the rest of an LRU
// cache holds sessions that have ended.
double histories_held(const Scenario& scenario, const Demand& demand, const Pool& pool,
                      const MemoryPlan& memory) {
  constexpr double kLiveShare = 0.7;
  Bytes of_gpu = memory.kv;
  if (const std::optional<KvOffload>& offload = scenario.deployment.kv_offload) {
    const double of_node = std::max(offload->host_gb, offload->ssd_gb);
    of_gpu = std::max({of_gpu, gigabytes(of_node / scenario.node_of(pool).gpus),
                       gigabytes(offload->store_gb / pool.replica_gpus())});
  }
  return kLiveShare *
         (of_gpu / memory.footprint.of(demand.history_tokens + demand.uncached_tokens.mean));
}

}  // namespace

ReplicaEstimate::ReplicaEstimate(const Scenario& scenario, const Demand& demand, const Pool& pool,
                                 Phase phase, const MemoryPlan& memory,
                                 std::shared_ptr<const StepCurve> curve)
    : scenario_(&scenario),
      demand_(&demand),
      curve_(std::move(curve)),
      prefills_(phase != Phase::kDecode),
      decodes_(phase != Phase::kPrefill),
      dp_(pool.dp),
      microbatches_(pool.pp),
      decode_tokens_(1 + scenario.deployment.draft_tokens()),
      batch_tokens_(pool.max_batch_tokens),
      histories_held_(histories_held(scenario, demand, pool, memory)),
      context_(demand.input_tokens.mean + demand.output_tokens.mean / 2) {
  const double held =
      memory.kv / memory.footprint.of(demand.history_tokens + demand.uncached_tokens.mean +
                                      demand.output_tokens.mean / 2);
  const detail::PoolSetup setup(scenario, pool);
  const int requests = memory.seats_for(pool.max_batch_requests);
  budgets_decodes_ = !setup.budget_is_prompt_chunk();
  most_decoders_ = std::min(
      {held / microbatches_, 1.0 * ceil_div(requests, microbatches_), 1.0 * setup.most_requests()});
  plans_ahead_ = setup.overlaps_scheduling();
  prompts_run_alone_ = scenario.deployment.batching == Batching::kPrefillFirst && dp_ == 1;
  if (const auto& drafts = scenario.deployment.speculative)
    tokens_per_step_ = detail::acceptance_length(*drafts);
}

// Solves for the step time t by fixed-point iteration from below. By Little's law, a step holds
// rate x t x (the steps of a reply) decoding requests. With Poisson arrivals, it also holds a
// prompt with probability 1 - exp(-rate x t). Timing that batch gives the next t. Returns nothing
// if the batch outgrows the memory or the batch limits.
std::optional<ReplicaEstimate::OperatingPoint> ReplicaEstimate::steady_state(double rate,
                                                                             double speed) const {
  constexpr int kMostRounds = 200;
  const double length = demand_->uncached_tokens.mean;
  const double chunks = std::max(1.0, length / batch_tokens_);
  const double reply_steps = decodes_ ? (demand_->output_tokens.mean - 1) / tokens_per_step_ : 0;
  OperatingPoint point{.step = microseconds(100)};
  for (int round = 0; round < kMostRounds; ++round) {
    const double arrivals = rate / microbatches_ * in_seconds(point.step);
    point.decoders = arrivals / dp_ * reply_steps;
    const double rank_tokens = prefills_ ? arrivals / dp_ * length : 0;
    if (point.decoders > most_decoders_ ||
        (budgets_decodes_ ? point.decoders * decode_tokens_ : 0) + rank_tokens > batch_tokens_)
      return {};

    point.decode_step = (*curve_)({point.decoders, context_}) / speed;
    Seconds step = point.decode_step;
    if (prefills_) {
      const double chance = 1 - std::exp(-arrivals * chunks);
      const double all = arrivals * length / chance;
      const Seconds mixed =
          (*curve_)({point.decoders, context_, std::max(length / chunks, all / dp_), all, length}) /
          speed;
      step = decodes_ ? step + (mixed - step) * chance : mixed;
    }
    if (std::exchange(point.step, step) > step * 0.998) break;
  }
  return point;
}

Seconds ReplicaEstimate::prompt_time(const OperatingPoint& point, double tokens,
                                     double speed) const {
  if (!prefills_) return {};
  const double chunk = std::min(tokens, batch_tokens_);
  const double steps = 1 + (tokens / chunk - 1) / microbatches_;  // chunks follow a stage apart
  return (*curve_)({point.decoders, context_, chunk, chunk, tokens}) * (steps / speed);
}

double ReplicaEstimate::pressure(const OperatingPoint& point, double speed) const {
  const Seconds token = decodes_ ? point.step / tokens_per_step_ : Seconds{};
  double tightest = 0;
  for (const auto& [key, limit] : scenario_->slo.limits) {
    Seconds latency{};
    if (key.starts_with("tpot")) latency = token;
    if (key.starts_with("itl") && decodes_) latency = point.decode_step / tokens_per_step_;
    if (key.starts_with("ttft") || key.starts_with("e2e")) {
      latency = prompt_time(point, length_for(key, demand_->uncached_tokens), speed);
    }
    if (key.starts_with("e2e")) {  // the longest prompts need not have the longest replies
      latency = std::max(latency, token * (length_for(key, demand_->output_tokens) - 1));
    }
    tightest = std::max(tightest, in_ms(latency) / std::max(limit, 1e-9));
  }
  return tightest;
}

double ReplicaEstimate::highest_rate(double speed) const {
  const auto holds = [&](double rate) {
    const std::optional<OperatingPoint> point = steady_state(rate, speed);
    return point && pressure(*point, speed) <= 1;
  };
  if (!holds(kLeastRate)) return 0;
  double low = kLeastRate;
  double high = kGreatestRate;
  while (high > low * 1.02) {
    const double middle = std::sqrt(low * high);
    (holds(middle) ? low : high) = middle;
  }
  return high;
}

double ReplicaEstimate::tpot_ms(double rate) const {
  const std::optional<OperatingPoint> point = steady_state(rate, 1);
  return point ? in_ms(point->step) / tokens_per_step_ : INFINITY;
}

double ReplicaEstimate::e2e_ms(double rate) const {
  return tpot_ms(rate) * (decodes_ ? demand_->output_tokens.mean : 1);
}

double ReplicaEstimate::idle_pressure() const { return pressure_at(kLeastRate); }

double ReplicaEstimate::pressure_at(double rate) const {
  const std::optional<OperatingPoint> point = steady_state(rate, 1);
  return point ? pressure(*point, 1) : INFINITY;
}

bool estimate_is_a_bound(const Scenario& scenario, const Demand& demand) {
  // An assumption: beyond this load CV, a batch reads far fewer experts than an even one.
  constexpr double kMostSkew = 1.2;
  const RoutingSettings& routing = scenario.routing;
  const bool drops = scenario.capacity || scenario.slo.limits.contains("rejected_share");
  const bool narrow = routing.load_cv.value_or(0) > kMostSkew || routing.temperature < 1 ||
                      scenario.controls.pinning;
  // Sub-agents share their parent's history, which the estimate gives to each.
  const bool forks = demand.traced_sessions || has_sub_agents(scenario.workload);
  return demand.kind == Demand::Kind::kRate && !forks && scenario.workload.mix_changes.empty() &&
         !drops && !narrow;
}

}  // namespace moesim
