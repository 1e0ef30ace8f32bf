#include <fmt/core.h>

#include "cli/commands.hpp"
#include "cli/outputs.hpp"
#include "cli/progress.hpp"
#include "reports/purchase/frontier_report.hpp"

namespace moesim {
namespace {

int run_frontier(const Arguments& arguments) {
  const Scenario scenario = load_scenario(arguments.operands[0], arguments.all("set"));
  check_frontier_outputs(arguments, scenario);
  ProgressBar bar("Tracing");
  const Frontier frontier = find_frontier(scenario, [&](double share) { bar.show(share); });
  bar.clear();

  if (arguments.has("out")) save_frontier(frontier, arguments.text("out"));
  print_warnings(frontier.warnings);
  fmt::print("{}", arguments.has("json") ? frontier_json(frontier) : frontier_text(frontier));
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
