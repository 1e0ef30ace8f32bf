#include "sim/simulate.hpp"

#include <fmt/core.h>

#include "core/hosted_call.hpp"
#include "sim/evidence/uncertainty.hpp"
#include "sim/faults/injector.hpp"
#include "sim/metrics/diagnosis.hpp"
#include "sim/metrics/fleet_report.hpp"
#include "sim/metrics/kernel_warnings.hpp"
#include "sim/metrics/slo_checks.hpp"
#include "sim/run_options.hpp"
#include "sim/scaling/autoscaler.hpp"
#include "sim/scenario/unused_keys.hpp"
#include "sim/steady/monitor.hpp"

namespace moesim {
namespace {

using detail::RunUntil;
using detail::SteadyStateMonitor;

constexpr int kEventsBetweenReports = 64;

struct Nobody final : Observer {
  bool wants_details() const override { return false; }
};

// Returns whether it came to the end.
bool run_events(const World& world, const RequestRouter& request_router,
                SteadyStateMonitor& monitor, bool drains) {
  for (std::int64_t count = 1; !request_router.done(); ++count) {
    if (world.events.empty() && world.policies.batching)
      throw InputError("the batching policy",
                       "ran nothing while requests waited; fill each step that it can");
    ensure(!world.events.empty(), "requests wait for nothing");
    world.events.run_next();
    if (count % kEventsBetweenReports != 0) continue;
    detail::throw_if_cancelled();
    monitor.check();
    if (monitor.stopped() && !drains) break;
    if (!world.observer.keep_going(monitor.progress() * world.recorder.share_ended())) return false;
  }
  return true;
}

// Returns whether a longer run could change the verdict.
bool report_steady_state(const World& world, const Siting& siting, SteadyStateMonitor& monitor,
                         const detail::NodeLedger& nodes, Result& result) {
  constexpr double kRepliesToMeasure = 3;  // a judgement: fewer give too rough a sustained rate
  monitor.stop();
  const SteadyStateMonitor::Outcome& outcome = monitor.outcome();
  SteadyState& steady = result.steady_state = outcome.steady;
  if (result.throughput.images_per_s)
    steady.throughput.images_per_s = steady.throughput.requests_per_s;
  steady.cost = cost_at(world, siting, result, steady.busy_share, steady.throughput,
                        nodes.hourly_share(Seconds{steady.from_s}, Seconds{steady.to_s}));
  if (steady.at_peak && !result.autoscaling) {
    steady.cycle_usd_per_million_output_tokens =
        steady.cost.usd_per_million_output_tokens * world.scenario.workload.peak_factor();
  }
  result.detail.work = monitor.work();
  // The recorder has judged by the queue that the last request found.
  result.overloaded = outcome.overloaded || (result.overloaded && !steady.reached);
  if (!result.overloaded) return !outcome.conclusive;
  steady.too_short = false;
  const detail::Saturation saturation = detail::measure_saturation(world.recorder.slices());
  steady.sustained_requests_per_s =
      saturation.requests_per_s > 0 ? saturation.requests_per_s : result.throughput.requests_per_s;
  return !outcome.overloaded || saturation.length_s < kRepliesToMeasure * outcome.reply_s;
}

struct OneRun {
  Result result;
  bool in_doubt = false;
};

using Excerpt = std::optional<std::pair<Seconds, Seconds>>;

std::unique_ptr<RequestSource> open_source(const Scenario& scenario,
                                           SteadyStateMonitor::Settings settings, Excerpt excerpt) {
  const Seed seed(scenario.seed);
  if (settings.until != RunUntil::kWorkloadEnds)
    return detail::open_endless(scenario.workload, seed, settings.filled);
  return excerpt ? detail::open_excerpt(scenario.workload, seed, excerpt->first, excerpt->second)
                 : detail::open_requests(scenario.workload, seed);
}

OneRun run_once(const Scenario& resolved, const Policies& policies, Observer& observer,
                SteadyStateMonitor::Settings settings, bool drains, Excerpt excerpt = {}) {
  OneRun run{{.scenario = resolved}};
  Result& result = run.result;
  const bool at_peak = excerpt || (settings.until != RunUntil::kWorkloadEnds &&
                                   (settings.filled || resolved.workload.daily_cycle));
  if (at_peak) detail::hold_schedules_at_peak(result.scenario.deployment);
  const Scenario& scenario = result.scenario;
  const Model model = served_model(scenario);
  const Siting siting = site_replicas(scenario);
  const Topology topology(siting.parts);
  std::deque<ExpertStack> stacks = expert_stacks(scenario, result.warnings);
  std::optional<RoutingControls> controls;
  if (!stacks.empty()) controls.emplace(scenario, stacks.front().router);

  EventQueue events;
  Network network(topology, events);
  network.listen([&](const Transfer& transfer, Duration start) {
    if (observer.watches(start)) observer.flowed(topology, transfer, start, events.now());
  });
  Recorder recorder(scenario, model);
  World world{scenario, model,           stacks,
              events,   network,         recorder,
              observer, result.warnings, controls ? &*controls : nullptr,
              policies};
  SteadyStateMonitor monitor(open_source(scenario, settings, excerpt), world, settings);
  RequestRouter request_router(world, siting, monitor);
  monitor.watch(request_router);
  FaultInjector injector(world, request_router);
  detail::Autoscaler autoscaler(world, request_router);
  result.interrupted = !run_events(world, request_router, monitor, drains);

  recorder.report(result, detail::gpus_in_use(scenario.deployment), events.now());
  if (settings.until != RunUntil::kWorkloadEnds) result.overloaded = false;  // the monitor knows
  result.requests.failed_in_trace = monitor.failed_rows();
  report_fleet(world, request_router, siting, result);
  autoscaler.report(result);
  if (result.autoscaling) {
    result.cost = cost_at(world, siting, result, result.busy_share, result.throughput,
                          autoscaler.ledger().hourly_share({}, Seconds{result.duration_s}));
  }
  run.in_doubt = report_steady_state(world, siting, monitor, autoscaler.ledger(), result);
  if (at_peak) result.scenario = resolved;
  const Warnings of_workload = monitor.warnings();
  result.warnings.insert(result.warnings.begin(), of_workload.begin(), of_workload.end());
  return run;
}

// Whether the load can be held for longer, and anything would be learnt from that.
bool can_look_further(const Result& result) {
  constexpr std::int64_t kFewestTraced = 100;  // requests, for a trace to be a sample of traffic
  const Workload& workload = result.scenario.workload;
  const SteadyState& steady = result.steady_state;
  if (result.interrupted || result.requests.completed == 0) return false;
  if (!detail::long_run_is_affordable(result)) return false;
  if (workload.concurrency)
    return workload.trace.empty() && steady.too_short && !result.scenario.slo.limits.empty();
  if (workload.trace.empty()) return workload.rate_per_s.has_value();
  if (result.requests.arrived < kFewestTraced) return false;
  return workload.rate_per_s ||
         (steady.to_s > 0 && (steady.needed_s == 0 || steady.to_s < steady.needed_s));
}

// What was to happen only after the given run had ended stays out of the long one.
void look_further(const Policies& policies, Observer& observer, Result& result) {
  Scenario scenario = result.scenario;
  std::erase_if(scenario.faults.events,
                [&](const Fault& fault) { return fault.at_s > result.duration_s; });
  std::erase_if(scenario.workload.mix_changes,
                [&](const MixChange& change) { return change.at_s > result.duration_s; });
  scenario.fidelity = Fidelity::kFast;
  detail::Searcher quiet([&] { return !observer.keep_going(1); });
  const double trace_s = scenario.workload.replayed() ? result.steady_state.to_s : 0;
  const Result longer =
      run_once(scenario, policies, quiet,
               {RunUntil::kVerdictIsClear, true, trace_s, result.detail.work}, true)
          .result;
  result.detail.work += longer.detail.work;
  result.interrupted = longer.interrupted;
  if (longer.interrupted) return;
  result.long_run = longer.steady_state;
  result.overloaded = longer.overloaded;
  if (!result.overloaded) result.steady_state.sustained_requests_per_s.reset();
}

// A trial does not drain, so its whole run lacks its slowest requests.
void keep_to_window(Result& result) {
  const SteadyState& steady = result.steady_state;
  if (!detail::has_one_off_events(result.scenario) && steady.completed > 0) {
    result.latency_ms = steady.latency_ms;
    result.routing.drop_rate = steady.drop_rate;
  }
  result.throughput = steady.throughput;
  result.cost = steady.cost;
}

void warn_of_unserved(const Result& result, Warnings& warnings) {
  const RequestCounts& requests = result.requests;
  if (requests.too_long > 0) {
    warnings.push_back(fmt::format(
        "{} requests were rejected as too long for {}a rank's KV memory, or for "
        "max_batch_tokens without chunked prefill.",
        requests.too_long,
        result.scenario.deployment.max_context_tokens ? "max_context_tokens, for " : ""));
  }
  if (requests.timed_out + requests.queue_full > 0) {
    warnings.push_back(
        fmt::format("{} requests timed out and {} met a full queue. The latencies are only those "
                    "of the others.",
                    requests.timed_out, requests.queue_full));
  }
  const std::int64_t lost = requests.rejected - requests.too_long - requests.timed_out -
                            requests.queue_full - requests.cancelled;
  if (lost > 0) warnings.push_back(fmt::format("{} requests were lost to faults.", lost));
}

void add_warnings(Result& result) {
  detail::fold_kernel_warnings(result);
  Warnings warnings;
  if (result.interrupted)
    warnings.emplace_back("The run was stopped early, so this result is partial.");
  for (const std::string& reason : result.launch.reasons)
    warnings.push_back(fmt::format("This would not start: {}.", reason));
  if (result.overloaded) {
    warnings.emplace_back(
        "The deployment is overloaded: its latencies grow with the length of the run.");
  }
  if (result.scenario.capacity && detail::routing_is_guessed(result.scenario)) {
    warnings.emplace_back(
        "This model's routing was not recorded, so its drop rate may be off several times over. "
        "Record it with scripts/record_routing.py, and give that to moesim fit.");
  }
  warn_of_unserved(result, warnings);
  for (const std::string& warning : result.warnings) warn_once(warnings, warning);
  result.warnings = std::move(warnings);
}

}  // namespace

Result detail::simulate_with(const Scenario& given, Observer& observer, const RunOptions& options) {
  const Scenario scenario = resolve(given);
  OneRun run = run_once(scenario, options.policies, observer, {options.until, options.trial},
                        !options.trial, options.excerpt);
  Result& result = run.result;
  if (options.until != RunUntil::kWorkloadEnds) {
    if (options.trial) keep_to_window(result);
  } else if (options.looks_further && run.in_doubt && can_look_further(result)) {
    look_further(options.policies, observer, result);
  }
  result.launch = check_launch(scenario);
  result.slo = check_slo(scenario.slo, result);
  result.diagnosis = diagnose(result);
  for (const std::string& warning : unused_key_warnings(result, !observer.wants_health()))
    warn_once(result.warnings, warning);
  add_warnings(result);
  return std::move(result);
}

Result simulate(const Scenario& given, Observer& observer) {
  return detail::simulate_with(given, observer, detail::usual_options(given.workload));
}

Result simulate(const Scenario& given, const Policies& policies, Observer& observer) {
  detail::RunOptions options = detail::usual_options(given.workload);
  options.policies = policies;
  Result result = detail::simulate_with(given, observer, options);
  for (const auto& [own, replaced] :
       {std::pair{policies.balancing != nullptr, "deployment.load_balancer"},
        {policies.batching != nullptr, "deployment.batching"},
        {policies.retention != nullptr, "the prefix cache's order of eviction"}}) {
    if (own)
      result.warnings.push_back(
          fmt::format("A program's own policy took the place of {}, so the scenario alone gives "
                      "another result.",
                      replaced));
  }
  return result;
}

Result simulate(const Scenario& scenario, const Policies& policies) {
  Nobody nobody;
  return simulate(scenario, policies, nobody);
}

Result simulate(const Scenario& scenario) {
  Nobody nobody;
  return simulate(scenario, nobody);
}

Result simulate_without_health(const Scenario& scenario) {
  detail::Searcher searcher;
  return simulate(scenario, searcher);
}

}  // namespace moesim
