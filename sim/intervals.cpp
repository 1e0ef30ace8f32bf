#include "sim/intervals.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/parallel.hpp"
#include "models/routing/load_curves.hpp"
#include "sim/evidence/own_evidence.hpp"
#include "sim/run_options.hpp"
#include "sim/steady/timescales.hpp"

namespace moesim {
namespace detail {
namespace {

// Where every request waits for another, and for nothing else, all times scale with the steps'.
bool scales_with_steps(const Workload& workload) {
  if (workload.rate_per_s || (workload.replayed() && workload.time_scale > 0)) return false;
  return std::ranges::none_of(workload.all_classes(), [](const RequestClass& each) {
    return each.conversation || each.clients;
  });
}

// Standard deviations of the logarithm of the load CV (docs/routing.md): between recorded models
// and their traffic, between kinds of traffic on one model, and of a fit to the user's own.
double skew_deviation(const Scenario& scenario) {
  constexpr double kOfModels = 0.35;
  constexpr double kOfTraffic = 0.2;
  constexpr double kOfFit = 0.05;
  if (routing_is_guessed(scenario)) return kOfModels;
  const std::optional<RoutingSettings> recorded = recorded_routing(scenario.model);
  return recorded && recorded->load_cv == scenario.routing.load_cv ? kOfTraffic : kOfFit;
}

bool skew_decides_drops(const Scenario& scenario) {
  return scenario.capacity && scenario.routing.load_cv;
}

// The share of the run that is simulated three times more: all of a short one, and little of a long
// one, but enough for a few requests to follow each other. Traffic that changes, or has sessions,
// needs more than a steady stream.
double share_to_repeat(const Result& result) {
  constexpr double kLittleWork = 1e4;  // steps of one rank
  constexpr double kWholeWork = 1e5;
  constexpr double kOfSteadyStream = 1.0 / 100;
  constexpr double kOfOtherTraffic = 1.0 / 24;
  constexpr double kRepliesInARow = 4;
  constexpr double kFewestRequests = 200;
  const Workload& workload = result.scenario.workload;
  const double work = 1.0 * result.steps * result.scenario.deployment.pool.dp;
  if (work <= kWholeWork) return 1;
  const bool steady =
      workload.trace.empty() && !workload.daily_cycle && session_shape(workload).turns == 1;
  const double share =
      std::max({steady ? kOfSteadyStream : kOfOtherTraffic, kLittleWork / work,
                kRepliesInARow * result.latency_ms.e2e.p50 / 1e3 / result.duration_s,
                kFewestRequests / static_cast<double>(result.requests.arrived)});
  return share > 0.5 ? 1 : share;
}

// Where a part of that length has most arrivals.
Seconds busiest_start(const Series& series, Seconds length) {
  const std::vector<double>& rates = series.arrivals_per_s;
  const std::ptrdiff_t width = std::max(1L, std::lround(length.count() / series.interval_s));
  double most = 0;
  std::ptrdiff_t start = 0;
  for (auto first = rates.begin(); rates.end() - first >= width; ++first) {
    if (const double sum = std::reduce(first, first + width); sum > most) {
      most = sum;
      start = first - rates.begin();
    }
  }
  return Seconds{series.interval_s * static_cast<double>(start)};
}

// The same requests whatever the speed. A part of a run has none of its one-off events.
std::pair<Scenario, RunOptions> repeat_of(const Result& result, double share) {
  Scenario scenario = result.scenario;
  Workload& workload = scenario.workload;
  RunOptions options{.looks_further = false};
  if (workload.open_ended() && workload.daily_cycle) {
    workload.rate_per_s = workload.rate_per_s.value_or(0) * workload.peak_factor();
    workload.daily_cycle.reset();
  }
  if (share < 1) {
    scenario.fidelity = Fidelity::kFast;
    scenario.deployment.rough = true;
    scenario.faults.events.clear();
    scenario.deployment.cold_start.reset();
  }
  if (share < 1 && (workload.replayed() || workload.daily_cycle)) {
    const Seconds length{share * result.duration_s};
    const Seconds from = busiest_start(result.series, length);
    options.excerpt = {from, from + length};
  } else if (share < 1 || workload.open_ended()) {
    workload.requests = std::max<std::int64_t>(1, std::llround(share * result.requests.arrived));
  }
  return {scenario, options};
}

bool is_a_time(FigureKind kind) {
  return kind != FigureKind::kPower && kind != FigureKind::kCached && kind != FigureKind::kCapacity;
}

double prefill_busy_share(const Result& result) {
  double busy = 0;
  for (const ReplicaResult& replica : result.replicas) {
    if (replica.pool != "main") busy = std::max(busy, replica.busy_share);
  }
  return busy;
}

}  // namespace

void shift_skew(Scenario& resolved, double deviations) {
  if (!skew_decides_drops(resolved)) return;
  const Experts& experts = resolved.model.experts;
  const double cv = resolved.routing.load_cv.value_or(0);
  const double most = std::max(cv, 0.9 * greatest_load_cv(experts.count, experts.top_k));
  resolved.routing.load_cv = std::min(most, cv * std::exp(deviations * skew_deviation(resolved)));
}

std::vector<std::string> scatter_names(FigureType type, const Scenario& scenario) {
  static constexpr std::array<Choice<FigureKind>, 9> kNames{{
      {"ttft", "", FigureKind::kTtft},
      {"tpot", "", FigureKind::kTpot},
      {"itl", "", FigureKind::kItl},
      {"e2e", "", FigureKind::kE2e},
      {"throughput", "", FigureKind::kRate},
      {"throughput", "", FigureKind::kTokenCost},
      {"power", "", FigureKind::kPower},
      {"cached", "", FigureKind::kCached},
      {"capacity", "", FigureKind::kCapacity},
  }};
  const bool open = !scales_with_steps(scenario.workload) && !scenario.workload.concurrency;
  // An open loop that keeps up delivers what it is offered.
  if (open && (type.kind == FigureKind::kRate || type.kind == FigureKind::kTokenCost)) return {};
  const std::string any = fmt::format("{}{}", name_of(kNames, type.kind), type.tail ? " tail" : "");
  const std::string_view loop =
      hands_on_kv(scenario.deployment) ? "split" : (open ? "open" : "closed");
  return {fmt::format("{}, {}", any, loop), any};
}

ErrorPropagation::ErrorPropagation(const Result& result, double step_error,
                                   const std::function<bool()>& stopped)
    : result_(&result),
      error_(step_error),
      scatter_share_(std::sqrt(own_knowledge(result.scenario).scatter_left)) {
  const Scenario& whole = result.scenario;
  if (scales_with_steps(whole.workload) && !skew_decides_drops(whole)) return;
  Reruns reruns{.share = share_to_repeat(result)};
  const std::array runs{&reruns.slower, &reruns.faster, &reruns.usual};
  const bool same_run = reruns.share == 1 && !whole.workload.open_ended();
  if (same_run) reruns.usual = result;
  for_each_index(same_run ? 2 : 3, [&](std::size_t index) {
    auto [scenario, options] = repeat_of(result, reruns.share);
    const double side = std::array{1, -1, 0}[index];
    scenario.deployment.slowdown *= std::exp(side * error_);
    if (side != 0) shift_skew(scenario, side * kEightyPercent);
    Searcher quiet(stopped);
    *runs[index] = simulate_with(scenario, quiet, options);
  });
  if (std::ranges::none_of(runs, &Result::interrupted)) reruns_ = std::move(reruns);
}

// With split pools the clients that a prefill pool cannot serve wait in its queue. A request's
// whole time is then the clients over that pool's rate (Little's law), and TTFT takes all of its
// change.
Interval ErrorPropagation::in_closed_loop(FigureKind kind) const {
  if (!is_a_time(kind)) return {};
  const Latencies& ms = result_->latency_ms;
  if (kind != FigureKind::kTtft || !hands_on_kv(result_->scenario.deployment))
    return {-error_, error_};
  const double busy = prefill_busy_share(*result_);
  const double high = busy * ms.e2e.mean * std::exp(error_) - (ms.e2e.mean - ms.ttft.mean);
  const double relief = std::pow(busy, 4) * ms.e2e.mean * -std::expm1(-error_);
  const double low = ms.ttft.mean - std::min(relief, 0.9 * ms.queue.mean);
  return {std::min(-error_, std::log(low / ms.ttft.mean)),
          std::max(error_, std::log(std::max(1.0, high / ms.ttft.mean)))};
}

Interval ErrorPropagation::through_queue(FigureType type, const FigureOf& of) const {
  if (!reruns_ || scales_with_steps(result_->scenario.workload)) return in_closed_loop(type.kind);
  const double usual = of(reruns_->usual);
  Interval ends;
  for (const Result* run : {&reruns_->faster, &reruns_->slower}) {
    double value = of(*run);
    if (usual <= 0 || value <= 0) continue;
    // A queue that grows has all of the real run to do so, and one that does not stays as it is.
    const bool waits = type.kind == FigureKind::kTtft || type.kind == FigureKind::kE2e;
    if (waits && run->overloaded && !reruns_->usual.overloaded && value > usual)
      value = usual + (value - usual) / reruns_->share;
    if (waits && run == &reruns_->faster && !run->overloaded && result_->overloaded)
      value *= std::min(1.0, usual / of(*result_));
    ends = {std::min(ends.low, std::log(value / usual)),
            std::max(ends.high, std::log(value / usual))};
  }
  return ends;
}

Interval ErrorPropagation::interval(FigureType type, const FigureOf& of, double value) const {
  const Scenario& scenario = result_->scenario;
  const double scatter =
      kEightyPercent * scatter_of(evidence_of(scenario.deployment), scatter_names(type, scenario)) *
      (is_a_time(type.kind) ? scatter_share_ : 1);
  const Interval queue = through_queue(type, of);
  const double high = value * std::exp(std::hypot(queue.high, scatter));
  return {value * std::exp(-std::hypot(queue.low, scatter)),
          type.kind == FigureKind::kCached ? std::min(1.0, high) : high};
}

Interval ErrorPropagation::drop_rate() const {
  const double rate = result_->routing.drop_rate;
  Interval ends{rate / kRouterDropError, std::min(1.0, rate * kRouterDropError)};
  if (!reruns_) return ends;
  for (const Result* run : {&reruns_->faster, &reruns_->slower}) {
    const double usual = reruns_->usual.routing.drop_rate;
    const double other = run->routing.drop_rate;
    const double moved = other < usual ? rate * other / usual : rate + other - usual;
    ends = {std::min(ends.low, moved), std::max(ends.high, std::min(1.0, moved))};
  }
  return ends;
}

bool ErrorPropagation::cliff() const {
  constexpr double kCliff = 10;  // the ends of TTFT's interval are this factor apart; a judgement
  const Interval ends = through_queue({FigureKind::kTtft, true},
                                      [](const Result& run) { return run.latency_ms.ttft.p95; });
  return ends.high - ends.low > std::log(kCliff);
}

}  // namespace detail

namespace {

using detail::FigureKind;

// `Figures` is a Result or a SteadyState. The ends of either move as those of the whole run do.
template <class Figures>
void add_figures(const detail::ErrorPropagation& errors, const std::string& prefix,
                 const Figures& figures, std::map<std::string, Interval>& intervals) {
  for (const auto& [name, latency, kind] : {std::tuple{"ttft", &Latencies::ttft, FigureKind::kTtft},
                                            {"tpot", &Latencies::tpot, FigureKind::kTpot},
                                            {"itl", &Latencies::itl, FigureKind::kItl},
                                            {"e2e", &Latencies::e2e, FigureKind::kE2e}}) {
    for (const auto& [label, statistic, tail] : {std::tuple{"mean", &Summary::mean, false},
                                                 {"p50", &Summary::p50, false},
                                                 {"p95", &Summary::p95, true},
                                                 {"p99", &Summary::p99, true}}) {
      const auto of = [a = latency, b = statistic](const auto& run) {
        return run.latency_ms.*a.*b;
      };
      intervals[fmt::format("{}latency_ms.{}.{}", prefix, name, label)] =
          errors.interval({kind, tail}, of, of(figures));
    }
  }
  for (const auto& [name, rate] : {std::pair{"requests_per_s", &Throughput::requests_per_s},
                                   {"input_tokens_per_s", &Throughput::input_tokens_per_s},
                                   {"output_tokens_per_s", &Throughput::output_tokens_per_s}}) {
    const auto of = [a = rate](const auto& run) { return run.throughput.*a; };
    intervals[prefix + "throughput." + name] =
        errors.interval({FigureKind::kRate}, of, of(figures));
  }
  const auto cost = [](const auto& run) { return run.cost.usd_per_million_output_tokens; };
  intervals[prefix + "cost.usd_per_million_output_tokens"] =
      errors.interval({FigureKind::kTokenCost}, cost, cost(figures));
}

}  // namespace

void add_intervals(Result& result, const std::function<bool()>& stopped) {
  const detail::StepDoubt doubt = detail::step_doubt(result.scenario);
  EvidenceResult& evidence = result.evidence;
  evidence.step_error = std::expm1(doubt.error);
  evidence.nearest = doubt.nearest;
  evidence.narrowed_by = doubt.narrowed_by;
  if (result.interrupted || result.requests.completed == 0) return;
  const detail::ErrorPropagation errors(result, doubt.error, stopped);
  result.interrupted = stopped && stopped();
  if (result.interrupted) return;
  evidence.cliff = errors.cliff();
  add_figures(errors, "", result, result.intervals);
  if (result.steady_state.reached)
    add_figures(errors, "steady_state.", result.steady_state, result.intervals);
  if (result.long_run && result.long_run->reached)
    add_figures(errors, "long_run.", *result.long_run, result.intervals);
  result.intervals["routing.drop_rate"] = errors.drop_rate();
}

}  // namespace moesim
