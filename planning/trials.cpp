#include "planning/trials.hpp"

#include <algorithm>
#include <cmath>

#include "sim/evidence/uncertainty.hpp"
#include "sim/metrics/slo_checks.hpp"
#include "sim/run_options.hpp"

namespace moesim {
namespace {

// A closed loop with a length of its own is tried with that length, within these.
constexpr std::int64_t kFewestTrialRequests = 200;
constexpr std::int64_t kUsualTrialRequests = 2000;

// Stops a run of known length once more requests are far beyond a limit than its percentile allows
// for.
class MissCounter final : public detail::Searcher {
 public:
  MissCounter(const Slo& slo, std::int64_t requests, std::function<bool()> stopped)
      : Searcher(std::move(stopped)) {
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

  bool keep_going(double progress) override { return !lost_ && Searcher::keep_going(progress); }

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

bool misses_a_limit(const Result& result) {
  return std::ranges::any_of(result.slo.checks, [](const SloCheck& check) {
    return !check.met && tightens_with_load(check);
  });
}

// A closed loop's queue cannot grow, so without a limit on waiting any number of clients would do.
bool clients_mostly_wait(const Result& result) {
  constexpr double kMostWaiting = 0.25;  // of a request's time
  const auto limits_waiting = [](const SloCheck& check) {
    return detail::limited_figure(check.key).starts_with("ttft") ||
           detail::limited_figure(check.key).starts_with("e2e");
  };
  return result.scenario.workload.concurrency > 1 &&
         std::ranges::none_of(result.slo.checks, limits_waiting) &&
         result.latency_ms.queue.mean > kMostWaiting * result.latency_ms.e2e.mean;
}

// A load holds only if its figures are within the limits by about a standard error. Near
// saturation, where that error is largest, this keeps the highest load on the safe side.
void allow_for_chance(Result& result) {
  for (const SloCheck& check : service_checks(result.scenario.slo, result.lasting())) {
    const double bound = check.value + check.error / 2;
    const auto own = std::ranges::find(result.slo.checks, check.key, &SloCheck::key);
    if (bound <= check.limit || own == result.slo.checks.end() || !own->met) continue;
    own->value = bound;
    own->met = result.slo.met = false;
  }
}

Trial judge(Result result, double load) {
  constexpr double kMostPressure = 10;  // of an overload, which may have served nothing yet
  result.overloaded = result.overloaded || clients_mostly_wait(result);
  Trial trial{load, std::move(result)};
  const Result& run = trial.result;
  const bool unserved = run.requests.completed == 0;
  trial.holds = !run.overloaded && !run.interrupted && !unserved && !misses_a_limit(run);
  const SteadyState& steady = run.lasting();
  trial.steady = !steady.too_short || !trial.holds;
  for (const SloCheck& check : run.slo.checks) {
    if (tightens_with_load(check)) trial.pressure = std::max(trial.pressure, slo_pressure(check));
  }
  if (run.overloaded || run.interrupted) trial.pressure = std::max(trial.pressure, kFarBeyondLimit);
  if (steady.sustained_requests_per_s && steady.offered_requests_per_s) {
    trial.pressure = std::max(
        trial.pressure,
        std::min(kMostPressure, *steady.offered_requests_per_s / *steady.sustained_requests_per_s));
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

// The number of simulations is not known beforehand, so the progress bar slows down as it fills.
void Trials::count() {
  const std::lock_guard lock(mutex_);
  ++simulations_;
  if (progress_) progress_(std::tanh(1.5 * simulations_ / expected_));
}

void Trials::throw_if_stopped() const {
  if (stopped_ && stopped_()) throw SearchStopped();
}

Result Trials::run_as_written(const Scenario& scenario) {
  count();
  detail::Searcher searcher(stopped_);
  Result result =
      detail::simulate_with(scenario, searcher, detail::usual_options(scenario.workload));
  throw_if_stopped();
  return result;
}

// A replayed trace, and a closed loop with a length of its own (such as a benchmark), run for a set
// number of requests. Any other workload is held at the load until the outcome is clear.
Trial Trials::run(Scenario scenario, double load, bool gives_up) {
  throw_if_stopped();
  count();
  const bool open_ended = demand_.kind == Demand::Kind::kRate || scenario.workload.open_ended();
  Workload& workload = scenario.workload;
  workload = at_load(workload, demand_, load,
                     std::clamp(demand_.requests, kFewestTrialRequests, kUsualTrialRequests));
  detail::RunOptions options;
  if (open_ended) {
    workload.requests.reset();
    options = {gives_up ? detail::RunUntil::kFirstClearMiss : detail::RunUntil::kFiguresSettle,
               true};
  }
  MissCounter counter(gives_up && workload.requests ? scenario.slo : Slo{},
                      workload.requests.value_or(0), stopped_);
  Result result = detail::simulate_with(scenario, counter, options);
  throw_if_stopped();
  if (open_ended) allow_for_chance(result);
  return judge(std::move(result), load);
}

double profile_error(const Scenario& resolved) {
  return std::expm1(detail::step_doubt(resolved).error);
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
