// Estimates what load a replica can carry, so that a search simulates only likely layouts.
#pragma once

#include <memory>

#include "planning/demand.hpp"
#include "planning/search/load_curve.hpp"
#include "planning/search/step_curve.hpp"
#include "sim/scenario/memory.hpp"

namespace moesim {

// One replica's steady state under Poisson arrivals, from a queueing formula instead of a
// simulation. It only decides what is worth simulating: no
// reported figure comes from it.
class ReplicaEstimate {
 public:
  // The scenario and the demand must outlive it.
  ReplicaEstimate(const Scenario& scenario, const Demand& demand, const Pool& pool, Phase phase,
                  const MemoryPlan& memory, std::shared_ptr<const StepCurve> curve);

  // The highest load within the SLO's latencies, were every step `speed` times as fast.
  double highest_rate(double speed) const;
  // At `rate` requests a second; infinite if it cannot keep up.
  double tpot_ms(double rate) const;
  double e2e_ms(double rate) const;
  double pressure_at(double rate) const;  // the greatest latency / limit
  double idle_pressure() const;           // the same, for a request that is served alone

  // Unlike the figures above, this counts queueing and tails, so it is a likely value and no bound.
  detail::LoadCurve load_curve() const;

 private:
  class Queueing;

  // The batch and the step time at which arrivals and completions balance.
  struct OperatingPoint {
    double decoders = 0;  // of one rank in one step
    Seconds step{};       // on average
    Seconds decode_step{};
  };

  std::optional<OperatingPoint> steady_state(double rate, double speed) const;
  Seconds prompt_time(const OperatingPoint& point, double tokens, double speed) const;
  double pressure(const OperatingPoint& point, double speed) const;

  const Scenario* scenario_;
  const Demand* demand_;
  std::shared_ptr<const StepCurve> curve_;
  bool prefills_;
  bool decodes_;
  int dp_;
  int microbatches_;   // in flight: one for each pipeline stage
  int decode_tokens_;  // of a request in a step, with its drafts
  double batch_tokens_;
  bool budgets_decodes_ = true;
  double most_decoders_;
  double tokens_per_step_ = 1;  // of a request: one, and the drafts that are accepted
  bool prompts_run_alone_ = false;
  bool plans_ahead_ = false;
  double histories_held_;  // sessions whose KV a rank keeps between their turns
  double context_;         // tokens of a request halfway through its reply
};

// Whether no simulation can be much faster than the estimate. Their steps are the same, so it rests
// on what the estimate assumes of the traffic: steady Poisson arrivals, all served, routed about
// evenly.
bool estimate_is_a_bound(const Scenario& scenario, const Demand& demand);

}  // namespace moesim
