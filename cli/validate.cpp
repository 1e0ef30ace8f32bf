#include <fmt/core.h>

#include "calibration/validation/serving_files.hpp"
#include "cli/commands.hpp"
#include "cli/outputs.hpp"
#include "cli/progress.hpp"
#include "reports/validation_report.hpp"

namespace moesim {
namespace {

int run_validate(const Arguments& arguments) {
  std::vector<MeasuredRun> runs = read_serving_runs(
      {arguments.operands.begin(), arguments.operands.end()},
      arguments.has("scenario") ? arguments.text("scenario") : "", arguments.all("set"));
  check_validate_outputs(arguments, runs);
  ProgressBar bar("Validating");
  const Progress progress = [&](double share) { bar.show(share); };
  const Validation validation = arguments.has("leave-one-series-out")
                                    ? leave_one_series_out(std::move(runs), progress)
                                    : validate(std::move(runs), {}, progress);
  bar.clear();
  print_warnings(validation.warnings);
  if (arguments.has("out")) save_validation(validation, arguments.text("out"));
  fmt::print("{}",
             arguments.has("json") ? validation_json(validation) : validation_text(validation));
  return kDone;
}

}  // namespace

Command validate_command() {
  return {
      "validate",
      "FILE...",
      "Simulate measured serving runs, and report the error",
      {{"leave-one-series-out", "", "Refit the engine costs without each series, and predict it"},
       {"scenario", "FILE", "What was deployed, if the files are a benchmark's results"},
       {"set", "KEY=VALUE", "Change a key of every run's scenario", true},
       {"out", "DIR", "Write the results, a plot, a report and each run's scenario there"}},
      {"moesim validate serving.csv --out checked",
       "moesim validate bench-*.json --scenario my-node.json"},
      run_validate};
}

}  // namespace moesim
