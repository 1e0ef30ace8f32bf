#include "cli/outputs.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/overwrite.hpp"
#include "reports/purchase/folders.hpp"
#include "reports/purchase/frontier_report.hpp"
#include "reports/validation_report.hpp"
#include "sim/scenario/document.hpp"

namespace moesim {
namespace {

std::vector<Path> in_out_folder(const Arguments& arguments, std::vector<Path> names) {
  if (!arguments.has("out")) return {};
  for (Path& name : names) name = arguments.text("out") / name;
  return names;
}

// These are opened only once a simulation starts.
void note_files_of(const Scenario& scenario) {
  for (const Path& file : detail::files_named_in(scenario)) detail::note_input(file);
}

void note_files_of(const std::vector<MeasuredRun>& runs) {
  for (const MeasuredRun& run : runs) {
    if (run.scenario) note_files_of(*run.scenario);
  }
}

// A command may be given its own earlier output, `name` in --out, and write it anew. Without --set
// the new file holds all that the old one asked, so nothing is lost.
bool renews(const Arguments& arguments, std::string_view name) {
  const Path operand = arguments.operands[0];
  return arguments.has("out") && !arguments.has("set") &&
         detail::same_file(operand, Path(arguments.text("out")) / name) &&
         detail::written_by_moesim(operand);
}

void refuse_replacing_inputs(const Arguments& arguments, const std::vector<Path>& outputs,
                             bool renewal) {
  std::vector<Path> inputs = detail::noted_inputs();
  if (renewal) std::erase(inputs, Path(arguments.operands[0]));
  detail::refuse_overwrite(outputs, inputs);
}

}  // namespace

void check_run_outputs(const Arguments& arguments, const Scenario& scenario) {
  note_files_of(scenario);
  std::vector<Path> outputs =
      in_out_folder(arguments, {"result.json", "requests.csv", "report.html"});
  if (arguments.has("timeline")) outputs.emplace_back(arguments.text("timeline"));
  refuse_replacing_inputs(arguments, outputs, renews(arguments, "result.json"));
}

void check_compare_outputs(const Arguments& arguments, const std::vector<Scenario>& scenarios) {
  for (const Scenario& scenario : scenarios) note_files_of(scenario);
  detail::refuse_overwrite(in_out_folder(arguments, {"comparison.json", "report.html"}));
}

void check_plan_outputs(const Arguments& arguments, const Scenario& scenario) {
  note_files_of(scenario);
  const std::vector<std::string> usual = detail::plan_files();
  std::vector<Path> names(usual.begin(), usual.end());
  const int offers = scenario.planning ? static_cast<int>(scenario.planning->nodes.size()) : 0;
  for (int place = 1; place <= offers; ++place) {
    const Path name = fmt::format("runner-up-{}.json", place);
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  refuse_replacing_inputs(arguments, in_out_folder(arguments, names),
                          renews(arguments, "best.json") || renews(arguments, "nearest.json"));
}

void check_frontier_outputs(const Arguments& arguments, const Scenario& scenario) {
  note_files_of(scenario);
  if (arguments.has("out")) detail::refuse_overwrite(detail::frontier_files(arguments.text("out")));
}

void check_sweep_outputs(const Arguments& arguments) {
  detail::refuse_overwrite(in_out_folder(arguments, {"sweep.csv", "report.html"}));
}

void check_validate_outputs(const Arguments& arguments, const std::vector<MeasuredRun>& runs) {
  note_files_of(runs);
  detail::refuse_overwrite(in_out_folder(arguments, validation_files(runs)));
}

void check_serving_fit_outputs(const Arguments& arguments, const std::vector<MeasuredRun>& runs) {
  note_files_of(runs);
  if (!arguments.has("from-scratch")) return detail::refuse_overwrite({arguments.text("out")});
  std::vector<Path> names;
  names.reserve(kReleases.size());
  for (const Release& release : kReleases) names.emplace_back(fmt::format("{}.json", release.name));
  detail::refuse_overwrite(in_out_folder(arguments, names));
}

}  // namespace moesim
