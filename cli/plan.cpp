#include "cli/commands.hpp"
#include "cli/outputs.hpp"
#include "reports/purchase/folders.hpp"
#include "reports/purchase/terminal.hpp"

namespace moesim {
namespace {

int run_plan(const Arguments& arguments, Caller& caller) {
  const Scenario scenario = load_scenario(arguments.operands[0], arguments.all("set"));
  check_plan_outputs(arguments, scenario);
  const Progress progress = caller.stage("Searching");
  const std::function<bool()> interrupted = caller.catch_interrupts();
  const Cheapest cheapest = find_cheapest(
      scenario, arguments.has("exhaustive") ? Thoroughness::kExhaustive : Thoroughness::kPruned,
      progress, interrupted);

  // Saved first, as after a hang-up there may be no terminal to print to. A search that was stopped
  // with nothing to show leaves an earlier one's files alone.
  if (arguments.has("out") && (cheapest.best || !cheapest.interrupted))
    save_cheapest(cheapest, arguments.text("out"), scenario.source);
  caller.warn(cheapest.warnings);
  caller.answer([&] { return cheapest_json(cheapest); }, [&] { return cheapest_text(cheapest); });
  if (cheapest.interrupted) return kFailed;
  return arguments.has("check") && !cheapest.best ? kSloMissed : kDone;
}

}  // namespace

Command plan_command() {
  return {
      "plan",
      "SCENARIO",
      "Find the cheapest hardware and layout that meet the SLO",
      {{"set", "KEY=VALUE",
        "Change a key of the scenario; the keys under planning control the search", true},
       {"out", "DIR",
        "Write report.html, plan.json, launch.txt, best.json and its alternatives there"},
       {"exhaustive", "",
        "Simulate every design that could be cheaper; slow unless the search is small"},
       {"check", "", "Exit with status 3 if nothing meets the SLO"}},
      {"moesim plan scenarios/deepseek-v3-gpus/h100.json --out cheapest",
       R"(moesim plan scenario.json --set 'planning.nodes=["hgx-h200"]' --set planning.max_gpus=64)"},
      run_plan};
}

}  // namespace moesim
