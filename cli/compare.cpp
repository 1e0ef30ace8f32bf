#include "planning/compare.hpp"

#include <algorithm>

#include "cli/commands.hpp"
#include "cli/outputs.hpp"
#include "reports/purchase/folders.hpp"
#include "reports/purchase/terminal.hpp"

namespace moesim {
namespace {

int run_compare(const Arguments& arguments, Caller& caller) {
  std::vector<Scenario> scenarios;
  scenarios.reserve(arguments.operands.size());
  for (const std::string& file : arguments.operands)
    scenarios.push_back(load_scenario(file, arguments.all("set")));
  check_compare_outputs(arguments, scenarios);
  const Progress progress = caller.stage("Comparing");
  const Comparison comparison = compare_plans(std::move(scenarios), progress);

  if (arguments.has("out")) save_comparison(comparison, arguments.text("out"));
  caller.warn(comparison.warnings);
  caller.answer([&] { return comparison_json(comparison); },
                [&] { return comparison_text(comparison); });
  if (std::ranges::none_of(comparison.plans, &Assessment::runs))
    throw InputError("no plan can run; each one's row says why");
  return arguments.has("check") && !comparison.decision.favourite ? kSloMissed : kDone;
}

}  // namespace

Command compare_command() {
  return {"compare",
          "SCENARIO...",
          "Compare purchase plans, one scenario each, and say which to buy",
          {{"set", "KEY=VALUE", "Change a key of every plan", true},
           {"out", "DIR", "Write comparison.json and report.html there"},
           {"check", "", "Exit with status 3 if no plan meets the SLO"}},
          {"moesim compare scenarios/deepseek-v3-gpus/*.json --out gpus",
           "moesim compare a.json b.json --set workload.rate_per_s=40 --set "
           "planning.max_capex_usd=2e6"},
          run_compare};
}

}  // namespace moesim
