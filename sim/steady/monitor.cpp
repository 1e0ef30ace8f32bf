#include "sim/steady/monitor.hpp"

#include <algorithm>
#include <cmath>

#include "sim/metrics/slo_checks.hpp"

namespace moesim::detail {
namespace {

// These trade time for certainty. They are judgements, which the property tests hold to account.

constexpr double kCheckRatio = 1.25;
constexpr double kFewestCompleted = 100;
constexpr double kAllGivenOut = 0.98;  // of the workload
// The backlog may grow by this share of the window's arrivals, which bounds an overload that goes
// unnoticed.
constexpr double kLevelShare = 0.015;
// How far the window's load may be from the long run's, at two standard errors: near a limit of
// memory or of the batch, where latency gives no warning, and elsewhere.
constexpr double kTightTolerance = 0.04;
constexpr double kRoomyTolerance = 0.08;
constexpr double kTight = 0.5;  // of that limit
// A doubt that is left at this tolerance stays.
constexpr double kFinestTolerance = 0.02;
constexpr double kRoughTolerance = 0.045;
constexpr double kRoughFilling = 0.08;  // of the requests in the system
// Figures have settled when their errors are within these shares.
constexpr double kSettledError = 0.03;
constexpr double kSettledTailError = 0.1;
// The work after which a run no longer goes on for precision, a few CPU-seconds, and the
// multiples of it after which it stops waiting for a level backlog, and for the system to fill.
constexpr double kWorkBudget = 5e6;
constexpr double kBudgetsToLevel = 2;
constexpr double kBudgetsToFill = 10;
constexpr double kWorkOfRequest = 10;
constexpr double kWorkOfAssignment = 0.05;  // where every token is routed
constexpr double kWorkOfWeighing = 0.01;    // one expert, to find a token's next-best
// Beyond these many requests in the system, the load is too much whatever else may be pending.
constexpr double kMostSeatsWorth = 8;
constexpr double kMostRequestsBesides = 50'000;

// A window's load is within `tolerance` of the long run's after this many arrivals.
double arrivals_for(double variability, double tolerance) {
  return 4 * variability / (tolerance * tolerance);
}

double finest_tolerance(const Scenario& scenario) {
  return scenario.deployment.rough ? kRoughTolerance : kFinestTolerance;
}

// Ten requests beyond the percentile.
double fewest_completed(const Slo& slo) {
  const bool far_tail = std::ranges::any_of(
      slo.limits, [](const auto& limit) { return limit.first.ends_with("_p99_ms"); });
  return far_tail ? 1000 : 200;
}

bool figures_have_settled(const SteadyState& steady) {
  const Latencies& value = steady.latency_ms;
  const Latencies& error = steady.error_ms;
  return error.e2e.mean <= kSettledError * value.e2e.mean &&
         error.tpot.p95 <= kSettledTailError * value.tpot.p95 &&
         error.ttft.p95 <= kSettledTailError * value.ttft.p95;
}

// An assignment that is dropped has first tried as many other experts as it may.
double routing_work(const Scenario& scenario, const AssignmentCounts& counts) {
  const int experts = scenario.model.experts.count;
  const std::optional<Capacity>& capacity = scenario.capacity;
  const bool reroutes = capacity && capacity->overflow != OverflowAction::kDrop;
  const double retries = counts.rerouted + counts.stand_ins +
                         (reroutes ? counts.dropped * std::min(capacity->attempts, experts) : 0);
  return kWorkOfAssignment * counts.asked + kWorkOfWeighing * experts * retries;
}

bool clearly_missed(const SloCheck& check) { return check.value - check.error > check.limit; }

}  // namespace

bool long_run_is_affordable(const Result& result) {
  constexpr double kRequestsToTell = 400;  // a warm-up, and a window with ten beyond its P95
  const Scenario& scenario = result.scenario;
  return !scenario.placement.residency ||  // any other run goes on at the fast fidelity
         result.detail.work * kRequestsToTell <=
             kBudgetsToLevel * kWorkBudget * static_cast<double>(result.requests.arrived);
}

void SteadyStateMonitor::Moments::add(double value) {
  ++count;
  sum += value;
  squares += value * value;
}

double SteadyStateMonitor::Moments::variation() const {
  return sum > 0 ? std::max(0.0, squares * count / (sum * sum) - 1) : 0;
}

SteadyStateMonitor::SteadyStateMonitor(std::unique_ptr<RequestSource> source, const World& world,
                                       Settings settings)
    : ForwardingSource(std::move(source)),
      world_(&world),
      settings_(settings),
      closed_loop_(world.scenario.workload.concurrency),
      sessions_(session_shape(world.scenario.workload)) {
  const Deployment& deployment = world.scenario.deployment;
  const Pool& pool = deployment.pool;
  gpus_ = gpus_in_use(deployment);
  seats_ = 1.0 * pool.max_batch_requests * pool.dp * pool.replicas;
  if (settings.until != RunUntil::kWorkloadEnds) next_check_ = {};
}

void SteadyStateMonitor::watch(RequestRouter& request_router) {
  request_router_ = &request_router;
  world_->recorder.slices().gauge_queues_with(
      [&request_router] { return request_router.waiting(); });
}

std::optional<Request> SteadyStateMonitor::next() {
  if (stopped_) return {};
  std::optional<Request> request = inner_->next();
  if (!request && !closed_loop_) conclude();
  return counted(std::move(request));
}

std::optional<Request> SteadyStateMonitor::after(const Request& ended, Duration now) {
  if (stopped_) return {};
  std::optional<Request> request = inner_->after(ended, now);
  // A sub-agent's end sets nothing off while its siblings still run. The clients' last requests
  // leave a run with a length of time just short of its end.
  if (!request && closed_loop_ && (!sessions_.forks || inner_->progress() >= kAllGivenOut))
    conclude();
  return counted(std::move(request));
}

std::optional<Request> SteadyStateMonitor::counted(std::optional<Request> request) {
  if (request) {
    inputs_.add(request->input_tokens);
    outputs_.add(world_->scenario.deployment.phase == Phase::kPrefill ? 1 : request->output_tokens);
  }
  return request;
}

double SteadyStateMonitor::progress() const {
  if (settings_.until == RunUntil::kWorkloadEnds) return inner_->progress();
  return stopped_ ? 1 : progress_;
}

double SteadyStateMonitor::work() const {
  const Scenario& scenario = world_->scenario;
  double work = kWorkOfRequest * inputs_.count;
  for (const Replica& replica : request_router_->fleet().replicas())
    work += static_cast<double>(replica.use().steps) * replica.pool().dp;
  if (scenario.fidelity == Fidelity::kExact || scenario.placement.residency)
    work += routing_work(scenario, world_->recorder.assignments());
  return work;
}

// The check of a very large run may take up to half as long again.
double SteadyStateMonitor::budget() const {
  return std::max(kWorkBudget, settings_.checked_work / (2 * kBudgetsToFill));
}

void SteadyStateMonitor::look() {
  const Duration now = world_->events.now();
  next_check_ = std::max(to_clock(Seconds{now} * kCheckRatio), now + Duration{1});
  const Status status = assess(false);
  const double share = std::min(in_seconds(now) / status.warm_up.needed_s,
                                status.window.openings / std::max(1.0, status.needed));
  progress_ = std::max(progress_, share / (1 + share));
  if (status.swamped || has_told(status) || gives_up(status)) stop();
}

void SteadyStateMonitor::stop() {
  conclude();
  stopped_ = true;
  next_check_ = Duration::max();
}

void SteadyStateMonitor::conclude() {
  if (concluded_ || request_router_ == nullptr) return;
  concluded_ = true;
  const Workload& workload = world_->scenario.workload;
  const bool open_ended = settings_.until != RunUntil::kWorkloadEnds;
  const Status status = assess(!open_ended);
  const WarmUp& warm_up = status.warm_up;
  // A run of its own length follows a daily cycle, and so has no one state.
  const bool cycles = workload.peak_factor() > 1 && !open_ended;
  const bool enough =
      warm_up.long_enough && status.window.completed + status.window.rejected >= kFewestCompleted;

  SteadyState& steady = outcome_.steady = figures_in(warm_up.rest, gpus_);
  // An open-ended run that has filled ends with a growing backlog only if it has waited in vain.
  outcome_.overloaded =
      !cycles && (status.swamped || (open_ended && enough && !status.level &&
                                     (backlog_growth(warm_up.rest) > 0 || queue_stands())));
  steady.reached = enough && status.level && !cycles && !outcome_.overloaded;
  const bool offers_load = workload.rate_per_s || closed_loop_ || steady.to_s > 0;
  steady.too_short = offers_load && !steady.reached && !outcome_.overloaded &&
                     !(enough && (cycles || workload.replayed()));
  steady.at_peak = workload.peak_factor() > 1 && open_ended;
  steady.slowest = warm_up.slowest;
  steady.needed_s = std::isfinite(warm_up.needed_s) ? warm_up.needed_s : 0;
  if (workload.rate_per_s) {
    const double rate = *workload.rate_per_s * (steady.at_peak ? workload.peak_factor() : 1);
    if (sessions_.turns > 1) steady.sessions_per_s = rate;
    steady.offered_requests_per_s = rate * sessions_.turns;
  } else if (!closed_loop_ && steady.to_s > 0) {
    steady.offered_requests_per_s = status.pace.requests_per_s;
  }
  outcome_.conclusive = steady.reached && verdict_is_clear(status, steady);
  outcome_.reply_s = status.pace.reply_s;
}

// A reply is timed from the pace of its tokens and the lengths that arrive, since the longest
// replies may not have ended yet. The weight E[n^2] / E[n] is that of a request met at random.
Pace SteadyStateMonitor::measure_pace(bool ending) const {
  const Slices& slices = world_->recorder.slices();
  const double now_s = in_seconds(world_->events.now());
  Moments first_token, token, e2e;
  const auto add = [](Moments& moments, const Histogram& ms, double less_ms = 0) {
    moments.count += ms.weight();
    moments.sum += (ms.mean() - less_ms) * ms.weight() / 1e3;
  };
  double rejected = 0;
  for (const Slice& slice : later_half(slices, closed_loop_).slices) {
    add(first_token, slice.ttft_ms, closed_loop_ ? 0 : slice.queue_ms.mean());
    add(token, slice.tpot_ms);
    add(e2e, slice.e2e_ms);
    rejected += slice.rejected + slice.cancelled;
  }
  const double tokens = outputs_.mean() * (1 + outputs_.variation());
  const bool timed = e2e.count > 0 ? token.count > 0 || tokens <= 1 : rejected > 0;
  Pace pace{.reply_s = timed ? first_token.mean() + token.mean() * (tokens - 1) : INFINITY,
            .e2e_s = e2e.mean(),
            .output_tokens = outputs_.mean(),
            .requests_per_s = now_s > 0 ? std::max(1.0, inputs_.count - 1) / now_s : INFINITY,
            .trace_s = settings_.trace_s,
            .horizon_s = ending ? now_s : now_s * std::max(1.0, budget() / work())};
  double steps = 0;
  for (const Replica& replica : request_router_->fleet().replicas()) {
    steps = std::max(steps, static_cast<double>(replica.use().steps));
    if (&replica.pool() == &world_->scenario.deployment.pool) pace.ranks += replica.pool().dp;
  }
  pace.step_s = now_s / std::max(1.0, steps);
  const MemoryPlan& memory = request_router_->fleet().replicas().front().memory_plan();
  pace.kv_tokens = memory.kv / std::max(memory.footprint.per_token, Bytes{1});
  return pace;
}

SteadyStateMonitor::Status SteadyStateMonitor::assess(bool ending) const {
  const Workload& workload = world_->scenario.workload;
  Status status{measure_pace(ending)};
  status.warm_up = find_warm_up(
      world_->recorder.slices(),
      timescales(world_->scenario, sessions_, status.pace, settings_.filled), closed_loop_);
  status.window = sums_of(status.warm_up.rest.slices);
  status.variability = (closed_loop_ ? 0 : 1 / workload.burstiness) + sessions_.turns_variation +
                       std::max(inputs_.variation(), outputs_.variation()) / sessions_.turns;
  status.needed = arrivals_for(status.variability, tolerance(status));
  constexpr double kSlackRequests = 2;
  // A rough trial's window is so short that the system is still filling a little, and wanders.
  const double filling =
      world_->scenario.deployment.rough
          ? kRoughFilling * static_cast<double>(world_->recorder.slices().in_system())
          : 0;
  status.level = std::abs(backlog_growth(status.warm_up.rest)) <=
                     kLevelShare * status.window.openings + kSlackRequests + filling &&
                 !queue_stands();
  status.swamped = queue_grows(status);
  return status;
}

// A queue that is stable empties now and then, so that some request waits no longer than the first.
bool SteadyStateMonitor::queue_stands() const {
  if (closed_loop_) return false;
  const auto shortest_wait_ms = [](std::span<const Slice> slices) {
    double least = INFINITY;
    for (const Slice& slice : slices) {
      if (slice.completed > 0) least = std::min(least, slice.queue_ms.quantile(0));
    }
    return least;
  };
  const Slices& slices = world_->recorder.slices();
  const double lately_ms = shortest_wait_ms(later_half(slices, false).slices);
  return std::isfinite(lately_ms) &&
         lately_ms > shortest_wait_ms(slices.closed()) + 2 * in_ms(world_->recorder.longest_step());
}

// At a load of 1 a queue wanders by the root of its arrivals, and above 1 it grows in proportion to
// them. What came during the last two steps has not yet had its turn.
bool SteadyStateMonitor::queue_grows(const Status& status) const {
  if (closed_loop_) return false;
  const Slices& slices = world_->recorder.slices();
  const auto in_system = static_cast<double>(slices.in_system());
  if (settings_.until != RunUntil::kWorkloadEnds &&
      in_system > kMostSeatsWorth * seats_ + kMostRequestsBesides)
    return true;
  const Window half = later_half(slices, false);
  if (half.slices.size() < 4 || half.from_s < status.warm_up.relief_s) return false;
  const double before = half.slices.front().waiting;
  // Where requests are let in by waves, the queue swings widely but keeps coming down again.
  const double least_since_midway =
      std::ranges::min_element(half.slices.subspan(half.slices.size() / 2), {}, &Slice::waiting)
          ->waiting;
  const double now = half.slices.back().waiting;
  const SliceSums sums = sums_of(half.slices);
  // A session has one turn waiting at a time, so a queue's growth is measured in sessions.
  constexpr double kFewestSessions = 20;
  if (sessions_.turns > 1 && sums.openings < kFewestSessions) return false;
  const double recent =
      sums.arrived / half.length_s() * 2 * in_seconds(world_->recorder.longest_step());
  const double wander = 3 * std::sqrt(std::max(0.25, status.variability) * sums.openings);
  if (least_since_midway - before <= wander / 4 || least_since_midway >= now ||
      now - before <= wander + recent) {
    return false;
  }
  // While the first replies are still being written, a short queue may yet pass.
  constexpr double kLongQueue = 5;  // times the requests that run
  return half.from_s >= status.pace.reply_s || now > kLongQueue * (in_system - now) + recent;
}

// GPUs that are idle half the time surely have room for a quarter more.
double SteadyStateMonitor::tolerance(const Status& status) const {
  const double length_s = std::max(status.warm_up.rest.length_s(), 1e-9);
  const double now_s = std::max(in_seconds(world_->events.now()), 1e-9);
  if (sessions_.turns > 1 && world_->scenario.deployment.prefix_cache && !closed_loop_) {
    // Sessions that outgrow the cache evict one another's history before it is used again.
    const double alive = status.window.arrived / length_s *
                         sessions_.lifetime_s(status.pace.e2e_s) / sessions_.weighted_turns;
    const double share = alive * inputs_.mean() / (status.pace.kv_tokens * status.pace.ranks);
    if (share > kTight && share < 1 / kTight) return kTightTolerance;
  }
  double busy = 0;
  double fullness = status.window.request_seconds / length_s / seats_;
  for (const Replica& replica : request_router_->fleet().replicas()) {
    busy = std::max(busy, in_seconds(replica.use().busy) * replica.pool().pp / now_s);
    for (const KvMemory& memory : replica.memories())
      fullness = std::max(fullness, memory.peak() / replica.memory_plan().kv);
  }
  return std::max((1 - busy) / 2, fullness > kTight ? kTightTolerance : kRoomyTolerance);
}

bool SteadyStateMonitor::verdict_is_clear(const Status& status, const SteadyState& steady) const {
  const Slo& slo = world_->scenario.slo;
  if (status.window.completed + status.window.rejected < fewest_completed(slo)) return false;
  const std::vector<SloCheck> checks = service_checks(slo, steady);
  if (std::ranges::any_of(checks, clearly_missed)) return true;
  if (status.window.openings < status.needed) return false;
  constexpr double kFinestError = 0.01;
  // A window that has missed the rare spells of congestion understates both a tail and its error.
  // A search keeps the highest of many loads that pass, so it asks for more than one run does.
  constexpr double kNearLimit = 0.7;
  const bool searching = settings_.until == RunUntil::kFirstClearMiss;
  const bool ample = status.window.openings >= arrivals_for(status.variability, kTightTolerance);
  const auto decided = [&](const SloCheck& check) {
    if (check.error <= kFinestError * check.value) return true;
    if (!searching) return check.value + check.error <= check.limit;
    return check.value + 2 * check.error <= (ample ? 1 : kNearLimit) * check.limit;
  };
  return std::ranges::all_of(checks, decided) ||
         status.window.openings >=
             arrivals_for(std::max(1.0, status.variability), finest_tolerance(world_->scenario));
}

bool SteadyStateMonitor::has_told(const Status& status) const {
  const double budgets = work() / budget();
  const bool for_figures = settings_.until == RunUntil::kFiguresSettle;
  if (for_figures &&
      inputs_.count < static_cast<double>(world_->scenario.workload.default_requests()))
    return false;
  if (!status.warm_up.long_enough ||
      status.window.completed + status.window.rejected < kFewestCompleted)
    return budgets >= kBudgetsToFill;
  const double finest =
      status.window.openings / arrivals_for(std::max(1.0, status.variability), kFinestTolerance);
  if (!status.level) return budgets >= kBudgetsToLevel || finest >= 2;
  if (budgets >= 1) return true;
  const SteadyState steady = figures_in(status.warm_up.rest, gpus_);
  if (!verdict_is_clear(status, steady)) return false;
  return !for_figures || finest >= 2 || world_->scenario.deployment.rough ||
         (status.window.openings >= status.needed && figures_have_settled(steady));
}

// A system that is still filling only gets slower.
bool SteadyStateMonitor::gives_up(const Status& status) const {
  constexpr double kFarBeyond = 1.25;
  if (settings_.until != RunUntil::kFirstClearMiss || world_->scenario.slo.limits.empty())
    return false;
  Window half = later_half(world_->recorder.slices(), closed_loop_);
  half.memory_s = status.warm_up.rest.memory_s;
  if (half.from_s < status.warm_up.relief_s ||
      sums_of(half.slices).completed < 2 * fewest_completed(world_->scenario.slo))
    return false;
  return std::ranges::any_of(
      service_checks(world_->scenario.slo, figures_in(half, gpus_)), [](const SloCheck& check) {
        return clearly_missed(check) && check.value > kFarBeyond * check.limit;
      });
}

}  // namespace moesim::detail
