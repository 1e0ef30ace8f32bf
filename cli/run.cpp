#include "cli/commands.hpp"
#include "cli/outputs.hpp"
#include "planning/remedies/remedies.hpp"
#include "reports/html/run_page.hpp"
#include "reports/request_log.hpp"
#include "reports/run_report.hpp"
#include "reports/timeline.hpp"
#include "sim/intervals.hpp"
#include "sim/simulate.hpp"

namespace moesim {
namespace {

class RunWatcher final : public Observer {
 public:
  bool keep_going(double progress) override {
    show(progress);
    return !interrupted();
  }
  void ended(const Sequence& sequence, Ending ending, Duration now) override {
    if (log) log->add(sequence, ending, now);
  }

  bool wants_details() const override { return timeline.has_value(); }
  bool watches(Duration time) const override { return timeline && timeline->watches(time); }
  void stepped(const StepRecord& step) override {
    if (timeline) timeline->add_step(step);
  }
  void flowed(const Topology& topology, const Transfer& transfer, Duration start,
              Duration end) override {
    if (timeline) timeline->add_flow(topology, transfer, start, end);
  }

  Progress show;
  std::function<bool()> interrupted;
  std::optional<RequestLog> log;
  std::optional<Timeline> timeline;
};

int run_scenario(const Arguments& arguments, Caller& caller) {
  const Scenario scenario = resolve(load_scenario(arguments.operands[0], arguments.all("set")));
  scenario.require(
      !arguments.has("check") || !scenario.slo.limits.empty(), "slo",
      "is missing, so --check has nothing to check; add one, such as {\"e2e_p95_ms\": 8000}");
  check_run_outputs(arguments, scenario);
  const Path out = arguments.has("out") ? arguments.text("out") : "";
  RunWatcher watcher;
  if (!out.empty()) watcher.log.emplace(out / "requests.csv", scenario.workload);
  std::optional<TimeWindow> window;
  if (arguments.has("window")) window = parse_window(arguments.text("window"));
  if (window || arguments.has("timeline"))
    watcher.timeline.emplace(arguments.text("timeline"), scenario, window);
  Policies policies;
  caller.set_policies(scenario, policies);
  watcher.show = caller.stage("Simulating");
  watcher.interrupted = caller.catch_interrupts();
  Result result = simulate(scenario, policies, watcher);
  // Intervals and remedies come from further runs, which would take the scenario's own balancer.
  if (!policies.balancing) add_intervals(result, watcher.interrupted);
  if (policies.balancing || arguments.has("no-remedies")) {
    for (Finding& finding : result.diagnosis) finding.remedy.clear();
  } else {
    try_remedies(result, caller.stage("Trying remedies"), watcher.interrupted);
  }

  if (watcher.log) {
    watcher.log->commit();
    write_file(out / "result.json", to_json_text(result));
    write_file(out / "report.html", run_page(result));
  }
  if (watcher.timeline) caller.warn(watcher.timeline->commit());
  caller.warn(result.warnings);
  caller.answer([&] { return to_json_text(result); }, [&] { return run_text(result); });
  if (result.interrupted) return kFailed;
  return arguments.has("check") && !result.slo.met ? kSloMissed : kDone;
}

}  // namespace

Command run_scenario_command() {
  return {
      "run",
      "SCENARIO",
      "Simulate a scenario, and report its latency, throughput and cost",
      {{"set", "KEY=VALUE", "Change a key of the scenario", true},
       {"out", "DIR", "Write result.json, requests.csv and report.html there"},
       {"timeline", "FILE", "Write what each GPU and link did, for ui.perfetto.dev"},
       {"window", "FROM,TO",
        "The simulated seconds that the timeline covers; by default the first 20 steps"},
       {"no-remedies", "",
        "Skip the extra simulations that look for a fix when a run has a problem"},
       {"check", "", "Exit with status 3 if the SLO is missed"}},
      {"moesim run scenarios/quickstart.json",
       "moesim run scenario.json --set workload.rate_per_s=20 --set deployment.tp=4 --out results",
       "moesim run scenario.json --timeline steps.json --window 10,10.2"},
      run_scenario};
}

}  // namespace moesim
