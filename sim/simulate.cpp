#include "sim/simulate.hpp"

#include <fmt/core.h>

#include "sim/faults/injector.hpp"
#include "sim/metrics/diagnosis.hpp"
#include "sim/metrics/fleet_report.hpp"
#include "sim/metrics/slo_checks.hpp"
#include "sim/scenario/unused_keys.hpp"

namespace moesim {
namespace {

constexpr int kEventsBetweenReports = 64;

// Returns whether it came to the end.
bool run_events(const World& world, const Dispatcher& dispatcher, const RequestSource& source) {
  for (std::int64_t count = 1; !dispatcher.done(); ++count) {
    ensure(!world.events.empty(), "requests wait for nothing");
    world.events.run_next();
    if (count % kEventsBetweenReports == 0 &&
        !world.observer.keep_going(source.progress() * world.recorder.share_ended())) {
      return false;
    }
  }
  return true;
}

void add_warnings(Result& result, const RequestSource& source) {
  Warnings warnings;
  if (result.interrupted)
    warnings.emplace_back("The run was stopped early, so this result is partial.");
  if (result.overloaded) {
    warnings.emplace_back(
        "The deployment is overloaded: its latencies grow with the length of the run.");
  }
  if (result.requests.too_long > 0) {
    warnings.push_back(
        fmt::format("{} requests were rejected as too long for a rank's KV memory, or for "
                    "max_batch_tokens without chunked prefill.",
                    result.requests.too_long));
  }
  if (const std::int64_t lost = result.requests.rejected - result.requests.too_long; lost > 0) {
    warnings.push_back(fmt::format("{} requests were lost to faults.", lost));
  }
  for (const std::string& warning : source.warnings()) warn_once(warnings, warning);
  for (const std::string& warning : result.warnings) warn_once(warnings, warning);
  result.warnings = std::move(warnings);
}

}  // namespace

Result simulate(const Scenario& scenario) {
  Observer nobody;
  return simulate(scenario, nobody);
}

Result simulate_without_health(const Scenario& scenario) {
  struct Searcher final : Observer {
    bool wants_health() const override { return false; }
  } searcher;
  return simulate(scenario, searcher);
}

Result simulate(const Scenario& given, Observer& observer) {
  Result result{.scenario = resolve(given)};
  const Scenario& scenario = result.scenario;
  const Model model = served_model(scenario);
  const Siting siting = site_replicas(scenario);
  const Topology topology(siting.parts);
  const std::unique_ptr<RequestSource> source =
      open_workload(scenario.workload, Seed(scenario.seed));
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
              observer, result.warnings, controls ? &*controls : nullptr};
  Dispatcher dispatcher(world, siting, *source);
  FaultInjector injector(world, dispatcher);
  result.interrupted = !run_events(world, dispatcher, *source);

  const Deployment& deployment = scenario.deployment;
  recorder.report(result,
                  deployment.pool.gpus() + (deployment.prefill ? deployment.prefill->gpus() : 0),
                  events.now());
  result.requests.failed_in_trace = source->failed_rows();
  report_fleet(world, dispatcher, siting, result);
  result.slo = check_slo(scenario.slo, result);
  result.diagnosis = diagnose(result);
  for (const std::string& warning : detail::unused_key_warnings(result, !observer.wants_health()))
    warn_once(result.warnings, warning);
  add_warnings(result, *source);
  return result;
}

}  // namespace moesim
