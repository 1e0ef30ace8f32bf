#include "planning/launch.hpp"

#include <fmt/core.h>

#include "cli/commands.hpp"
#include "reports/launch_report.hpp"

namespace moesim {
namespace {

int run_launch(const Arguments& arguments, Caller& caller) {
  const Scenario scenario = resolve(load_scenario(arguments.operands[0], arguments.all("set")));
  scenario.require(!scenario.model.vision, "model",
                   "the engines serve only language models; choose one of those");
  const LaunchCheck check = check_launch(scenario);
  Warnings warnings;
  const std::vector<Launch> launches = launch_commands(scenario, warnings);
  caller.warn(warnings);
  caller.answer([&] { return detail::launch_json(check, launches, warnings); },
                [&] {
                  return fmt::format("# {}\n\n{}", detail::launch_verdict(check),
                                     detail::launch_text(launches));
                });
  return kDone;
}

}  // namespace

Command launch_command() {
  return {"launch",
          "SCENARIO",
          "Check that the engine would start a scenario, and print its launch commands",
          {{"set", "KEY=VALUE", "Change a key of the scenario", true}},
          {"moesim launch scenarios/features/split-pools.json",
           "moesim launch best.json --set deployment.engine_version=2026-03"},
          run_launch};
}

}  // namespace moesim
