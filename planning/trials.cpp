#include "planning/trials.hpp"

#include <algorithm>
#include <cmath>

#include "sim/metrics/slo_checks.hpp"
#include "sim/simulate.hpp"

namespace moesim {
namespace {

// These trade time for noise. A trial starts with the workload's own length, within the first two.
constexpr std::int64_t kFewestTrialRequests = 200;
constexpr std::int64_t kUsualTrialRequests = 2000;
constexpr double kLongestFirstTrial = 25'000;
constexpr std::int64_t kMostTrialRequests = 400'000;
// A run starts empty and ends by draining, which flatters it unless it spans this many replies.
constexpr double kSteadyReplies = 5;

// Stops a run once more requests are far beyond a limit than its percentile allows for.
class MissCounter final : public Observer {
 public:
  MissCounter(const Slo& slo, std::int64_t requests) {
    for (std::size_t latency = 0; latency < kLatencies.size(); ++latency) {
      for (const auto& [statistic, share] :
           {std::pair{"_p50_ms", 0.5}, {"_p95_ms", 0.05}, {"_p99_ms", 0.01}, {"_max_ms", 0.0}}) {
        const auto limit = slo.limits.find(std::string(kLatencies[latency]) + statistic);
        if (limit == slo.limits.end()) continue;
        allowances_.push_back(
            {latency, limit->second * kFarBeyondLimit, share * static_cast<double>(requests) + 2});
      }
    }
  }

  bool keep_going(double /*progress*/) override { return !lost_; }

  void ended(const Sequence& sequence, Ending ending, Duration now) override {
    if (ending != Ending::kCompleted) return;
    const Request& request = sequence.request;
    const double ttft = in_ms(sequence.first_token_at.value_or(now) - request.arrival);
    const double e2e = in_ms(now - request.arrival);
    const std::array ms{ttft, (e2e - ttft) / std::max(1, request.output_tokens - 1), e2e};
    for (Allowance& allowance : allowances_) {
      if (ms[allowance.latency] > allowance.limit_ms && --allowance.left < 0) lost_ = true;
    }
  }

  bool wants_health() const override { return false; }

 private:
  static constexpr std::array<std::string_view, 3> kLatencies{"ttft", "tpot", "e2e"};
  struct Allowance {
    std::size_t latency;
    double limit_ms;
    double left;
  };
  std::vector<Allowance> allowances_;
  bool lost_ = false;
};

// By fixed ratios, so that neighbouring loads and rival plans mostly see the very same requests.
std::int64_t lengthened(std::int64_t requests, double needed) {
  while (static_cast<double>(requests) < needed && requests < kMostTrialRequests)
    requests += requests / 3;
  return std::min(requests, kMostTrialRequests);
}

// About how long the SLO lets a reply take; 0 if it does not say.
double allowed_reply_s(const Slo& slo, const Demand& demand) {
  double least_ms = INFINITY;
  for (const auto& [key, limit] : slo.limits) {
    if (key.starts_with("e2e")) least_ms = std::min(least_ms, limit);
    if (key.starts_with("tpot")) least_ms = std::min(least_ms, limit * demand.output_tokens.mean);
  }
  return std::isfinite(least_ms) ? least_ms / 1e3 : 0;
}

bool misses_a_limit(const Result& result) {
  return std::ranges::any_of(result.slo.checks, [](const SloCheck& check) {
    return !check.met && tightens_with_load(check);
  });
}

// A closed loop's queue cannot grow, so without a limit on waiting any number of clients would do.
bool clients_mostly_wait(const Result& result) {
  constexpr double kMostWaiting = 0.25;  // of a request's time
  const auto limits_waiting = [](const SloCheck& check) {
    return check.key.starts_with("ttft") || check.key.starts_with("e2e");
  };
  return result.scenario.workload.concurrency > 1 &&
         std::ranges::none_of(result.slo.checks, limits_waiting) &&
         result.latency_ms.queue.mean > kMostWaiting * result.latency_ms.e2e.mean;
}

Trial judge(Result result, double load) {
  result.overloaded = result.overloaded || clients_mostly_wait(result);
  Trial trial{load, std::move(result)};
  const Result& run = trial.result;
  const bool unserved = run.requests.completed == 0;
  trial.holds = !run.overloaded && !run.interrupted && !unserved && !misses_a_limit(run);
  for (const SloCheck& check : run.slo.checks) {
    if (tightens_with_load(check)) trial.pressure = std::max(trial.pressure, slo_pressure(check));
  }
  if (run.overloaded || run.interrupted) trial.pressure = std::max(trial.pressure, kFarBeyondLimit);
  if (run.overloaded && run.scenario.workload.rate_per_s && !unserved) {
    trial.pressure = std::max(trial.pressure, load / run.throughput.requests_per_s);
  }
  return trial;
}

}  // namespace

bool tightens_with_load(const SloCheck& check) {
  return !check.floor && check.key != "usd_per_million_output_tokens";
}

std::vector<SloCheck> missed_checks(const Trial& trial) {
  std::vector<SloCheck> missed;
  for (const SloCheck& check : trial.result.slo.checks) {
    if (!check.met) missed.push_back(check);
  }
  if (trial.result.overloaded) missed.push_back({"overloaded", 0, 1});
  if (missed.empty() && trial.result.requests.completed == 0)
    missed.push_back({"rejected_share", 0, 1});
  return missed;
}

Trials::Trials(Demand demand, Progress progress, int expected)
    : demand_(demand), progress_(std::move(progress)), expected_(expected) {}

int Trials::simulations() const {
  const std::lock_guard lock(mutex_);
  return simulations_;
}

// Their number is not known beforehand, so the bar slows down as it fills.
void Trials::count() {
  const std::lock_guard lock(mutex_);
  ++simulations_;
  if (progress_) progress_(std::tanh(1.5 * simulations_ / expected_));
}

Result Trials::run_as_written(const Scenario& scenario) {
  count();
  return simulate_without_health(scenario);
}

Trial Trials::run(Scenario scenario, double load, bool gives_up) {
  const Workload given = scenario.workload;
  std::int64_t requests = std::clamp(demand_.requests, kFewestTrialRequests, kUsualTrialRequests);
  if (demand_.kind == Demand::Kind::kRate) {  // starting long enough saves running twice
    const double foreseen =
        kSteadyReplies * load * demand_.turns * allowed_reply_s(scenario.slo, demand_);
    requests = lengthened(requests, std::min(foreseen, kLongestFirstTrial));
  }
  for (;;) {
    scenario.workload = at_load(given, demand_, load, requests);
    MissCounter counter(gives_up ? scenario.slo : Slo{},
                        scenario.workload.requests.value_or(requests));
    count();
    Trial trial = judge(simulate(scenario, counter), load);
    // A short run at a high rate takes its ordinary queue for a growing one, so only a missed
    // limit settles it.
    const Result& result = trial.result;
    if (misses_a_limit(result) || result.interrupted || demand_.kind == Demand::Kind::kClients)
      return trial;

    const double served_s = (result.latency_ms.e2e.mean - result.latency_ms.queue.mean) / 1e3;
    const double needed = kSteadyReplies * load * demand_.turns * served_s;
    trial.steady = static_cast<double>(result.requests.arrived) >= needed;
    const bool can_grow = demand_.kind == Demand::Kind::kRate &&
                          result.requests.arrived == requests && requests < kMostTrialRequests;
    if (trial.steady || !can_grow) return trial;
    requests = lengthened(requests, 1.2 * needed);
  }
}

double profile_error(const Scenario& resolved) {
  const auto error_of = [](const Pool& pool) {
    return pool.profile ? pool.profile->engine_costs.tpot_error : 0;
  };
  const Deployment& deployment = resolved.deployment;
  return std::max(error_of(deployment.pool),
                  deployment.prefill ? error_of(*deployment.prefill) : 0);
}

// A system that is s times slower behaves as this one does at s times the rate, with every latency
// s times as long. A closed loop slows down with the system.
SlowedDown slowed_down(Scenario scenario, const Demand& demand, double slowdown) {
  for (auto& [key, limit] : scenario.slo.limits) {
    if (key.ends_with("_ms")) limit /= slowdown;
  }
  return {std::move(scenario), demand.kind == Demand::Kind::kClients ? 1 : slowdown};
}

Scenario reseeded(Scenario scenario, int index) {
  scenario.seed += index;
  return scenario;
}

}  // namespace moesim
