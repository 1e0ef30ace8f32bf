#include "cli/commands.hpp"
#include "cli/outputs.hpp"
#include "reports/purchase/frontier_report.hpp"

namespace moesim {
namespace {

int run_frontier(const Arguments& arguments, Caller& caller) {
  const Scenario scenario = load_scenario(arguments.operands[0], arguments.all("set"));
  check_frontier_outputs(arguments, scenario);
  const Progress progress = caller.stage("Tracing");
  const Frontier frontier = find_frontier(scenario, progress);

  if (arguments.has("out")) save_frontier(frontier, arguments.text("out"));
  caller.warn(frontier.warnings);
  caller.answer([&] { return frontier_json(frontier); }, [&] { return frontier_text(frontier); });
  return kDone;
}

}  // namespace

Command frontier_command() {
  return {
      "frontier",
      "SCENARIO",
      "Chart the best throughput per GPU against tokens/s per user",
      {{"set", "KEY=VALUE", "Change a key of the scenario; planning.nodes lists the node types",
        true},
       {"out", "DIR",
        "Write report.html, frontier.csv, frontier.json and each point's scenario there"}},
      {R"(moesim frontier scenario.json --set 'planning.nodes=["hgx-h200","hgx-b200"]' --out curves)"},
      run_frontier};
}

}  // namespace moesim
