#include "calibration/evidence/evidence_fit.hpp"
#include "calibration/evidence/own_fit.hpp"
#include "calibration/validation/serving_files.hpp"
#include "cli/commands.hpp"
#include "cli/outputs.hpp"
#include "reports/validation_report.hpp"

namespace moesim {
namespace {

std::optional<HoldOut> unit_held_out(const Arguments& arguments) {
  const bool by_series = arguments.has("leave-one-series-out");
  if (!arguments.has("hold-out")) return by_series ? std::optional(HoldOut::kSeries) : std::nullopt;
  if (by_series)
    throw InputError("--hold-out", "does not go with --leave-one-series-out; keep one");
  std::vector<std::string_view> names;
  for (const Choice<HoldOut>& unit : kHoldOuts) {
    if (unit.name == arguments.text("hold-out")) return unit.value;
    names.push_back(unit.name);
  }
  throw InputError("--hold-out", suggest(arguments.text("hold-out"), names));
}

int run_validate(const Arguments& arguments, Caller& caller) {
  const std::optional<HoldOut> unit = unit_held_out(arguments);
  std::vector<MeasuredRun> runs = read_serving_runs(
      {arguments.operands.begin(), arguments.operands.end()},
      arguments.has("scenario") ? arguments.text("scenario") : "", arguments.all("set"));
  check_validate_outputs(arguments, runs);
  const Progress progress = caller.stage("Validating");
  Validation validation =
      unit ? hold_out(std::move(runs), *unit, progress) : validate(std::move(runs), {}, progress);
  if (arguments.has("after-one-run")) validation = detail::after_one_run(validation, progress);
  caller.warn(validation.warnings);
  if (arguments.has("out")) save_validation(validation, arguments.text("out"));
  caller.answer([&] { return validation_json(validation); },
                [&] { return validation_text(validation); });
  return kDone;
}

}  // namespace

Command validate_command() {
  return {
      "validate",
      "FILE...",
      "Simulate measured serving runs, and report the error",
      {{"hold-out", "UNIT", "Cross-validate by families, models, gpus, quarters or series"},
       {"leave-one-series-out", "", "The same as --hold-out series"},
       {"after-one-run", "", "Fit to the middle run of each series, and predict its other runs"},
       {"scenario", "FILE", "The deployment that was measured, if the files are benchmark results"},
       {"set", "KEY=VALUE", "Change a key of every run's scenario", true},
       {"out", "DIR", "Write the results, a plot, a report and each run's scenario there"}},
      {"moesim validate serving.csv --out checked",
       "moesim validate bench-*.json --scenario my-node.json"},
      run_validate};
}

}  // namespace moesim
