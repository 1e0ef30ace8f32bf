#include <fmt/core.h>

#include "calibration/validation/serving_table.hpp"
#include "cli/commands.hpp"
#include "cli/progress.hpp"
#include "reports/validation_report.hpp"

namespace moesim {
namespace {

int run_validate(const Arguments& arguments) {
  std::vector<MeasuredRun> runs = read_serving_table(arguments.operands[0], arguments.all("set"));
  ProgressBar bar("Validating");
  const Progress progress = [&](double share) { bar.show(share); };
  const Validation validation = validate(std::move(runs), {}, progress);
  bar.clear();
  fmt::print("{}",
             arguments.has("json") ? validation_json(validation) : validation_text(validation));
  return kDone;
}

}  // namespace

Command validate_command() {
  return {"validate",
          "TABLE",
          "Simulate measured serving runs, and report the error",
          {{"set", "KEY=VALUE", "Change a key of every row's scenario", true}},
          {"moesim validate serving.csv"},
          run_validate};
}

}  // namespace moesim
