#include <fmt/core.h>

#include "calibration/evidence/evidence_fit.hpp"
#include "calibration/validation/serving_files.hpp"
#include "calibration/validation/validate.hpp"
#include "cli/commands.hpp"
#include "cli/outputs.hpp"
#include "core/overwrite.hpp"
#include "reports/benchmark_report.hpp"
#include "reports/engine_fit_report.hpp"
#include "reports/fit_report.hpp"
#include "reports/routing_fit_report.hpp"
#include "sim/scenario/document.hpp"

namespace moesim {
namespace {

void refuse_fit_options(const Arguments& arguments, std::initializer_list<std::string_view> names,
                        std::string_view files) {
  for (const std::string_view name : names) {
    if (!arguments.has(name)) continue;
    throw InputError(fmt::format("--{}", name),
                     fmt::format("has no effect on {}; remove it", files));
  }
}

int run_routing_fit(const Arguments& arguments, Caller& caller, const std::vector<Path>& files,
                    const Path& out) {
  refuse_fit_options(arguments,
                     {"gpu", "twin", "engine", "backend", "base", "node", "fabric", "scenario",
                      "own-kernels", "from-scratch", "evidence"},
                     "a routing recording");
  std::optional<Experts> experts;
  if (arguments.has("model"))
    experts = model_catalog().load<Model>(arguments.text("model")).experts;
  Warnings warnings;
  const RoutingRecordings recordings = read_routing_files(files, warnings);
  detail::refuse_overwrite({out});
  const RoutingFit fit = fit_routing(recordings, experts, warnings);
  write_file(out, to_json_text(fit.routing));
  caller.warn(fit.warnings);
  caller.answer([&] { return routing_fit_json(fit, out); },
                [&] { return routing_fit_text(fit, out); });
  return kDone;
}

// The files that the options name, and those that they name in turn.
std::vector<Path> files_behind(const FitRequest& request) {
  const auto is_file = [](const std::string& name) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(name, ignored);
  };
  if (is_file(request.gpu)) gpu_catalog().load<Gpu>(request.gpu);
  if (is_file(request.base)) profile_catalog().load<Profile>(request.base);
  if (is_file(request.node)) node_catalog().load<Node>(request.node);
  if (is_file(request.fabric)) fabric_catalog().load<Fabric>(request.fabric);
  if (request.scenario) {
    for (const Path& file : detail::files_named_in(*request.scenario)) detail::note_input(file);
  }
  return detail::noted_inputs();
}

int run_timing_fit(const Arguments& arguments, Caller& caller, const std::vector<Path>& files,
                   const Path& out) {
  const auto option = [&](std::string_view name) {
    return arguments.has(name) ? arguments.text(name) : "";
  };
  FitRequest request{.name = out.stem().string(),
                     .gpu = option("gpu"),
                     .twin = option("twin"),
                     .engine = option("engine"),
                     .backend = option("backend"),
                     .base = option("base"),
                     .node = option("node"),
                     .fabric = option("fabric"),
                     .own_kernels = arguments.has("own-kernels")};
  if (arguments.has("scenario")) request.scenario = resolve(load_scenario(option("scenario")));
  Warnings warnings;
  // Of a folder, only the files with measurements are inputs: it may hold an earlier profile.
  std::vector<Path> inputs = files_behind(request);
  const Measurements measurements = read_measurements(files, warnings);
  refuse_fit_options(arguments, {"model", "from-scratch", "evidence"}, "timings");
  inputs.insert(inputs.end(), measurements.paths.begin(), measurements.paths.end());
  std::vector<Path> outputs{out};
  if (measurements.device && !std::filesystem::is_regular_file(request.gpu))
    outputs.push_back(device_path(out));
  detail::refuse_overwrite(outputs, inputs);
  const FitResult result = fit_profile(measurements, request, warnings);
  save_fit(result, out);
  caller.warn(result.warnings);
  caller.answer([&] { return fit_json(result, out); }, [&] { return fit_text(result, out); });
  return kDone;
}

int run_serving_fit(const Arguments& arguments, Caller& caller, const std::vector<Path>& files,
                    const Path& out) {
  refuse_fit_options(arguments, {"model", "twin", "backend", "node", "fabric", "own-kernels"},
                     "serving runs");
  const auto option = [&](std::string_view name) {
    return arguments.has(name) ? arguments.text(name) : "";
  };
  std::vector<std::string> settings;
  if (arguments.has("base")) settings.push_back("deployment.profile=" + option("base"));
  std::vector<MeasuredRun> runs = read_serving_runs(files, option("scenario"), settings);
  check_serving_fit_outputs(arguments, runs);
  Warnings warnings = unrepeated_settings(runs);
  const Progress progress = caller.stage("Fitting");
  EngineFit fit;
  if (arguments.has("evidence")) {
    refuse_fit_options(arguments, {"gpu", "engine", "from-scratch"}, "a fit of the evidence");
    EvidenceFit found = fit_evidence(std::move(runs), progress);
    write_file(out, to_json_text(found.evidence));
    fit = std::move(found.errors);
  } else if (arguments.has("from-scratch")) {
    refuse_fit_options(arguments, {"gpu", "engine"}, "a fit of all engines");
    fit = fit_engine_costs(std::move(runs), assumed_costs(), progress);
    save_engine_costs(fit, out);
  } else {
    fit =
        correct_profile(std::move(runs), option("engine"), option("gpu"), out, warnings, progress);
  }
  caller.warn(warnings);
  caller.answer([&] { return engine_fit_json(fit, out, warnings); },
                [&] { return engine_fit_text(fit, out); });
  return kDone;
}

int run_benchmark_advice(const Arguments& arguments, Caller& caller) {
  if (!arguments.has("scenario"))
    throw InputError("usage",
                     "moesim fit FILE... --out PROFILE, or moesim fit --scenario FILE for the "
                     "benchmarks to run");
  refuse_fit_options(arguments,
                     {"gpu", "twin", "engine", "backend", "base", "node", "fabric", "model",
                      "own-kernels", "evidence", "from-scratch"},
                     "a scenario without runs");
  const Path scenario = arguments.text("scenario");
  const Path out = arguments.has("out") ? arguments.text("out") : "my-engine.json";
  const std::vector<detail::Benchmark> advised =
      detail::advise_benchmarks(resolve(load_scenario(scenario)));
  caller.answer([&] { return detail::benchmarks_json(advised, scenario, out); },
                [&] { return detail::benchmarks_text(advised, scenario, out); });
  return kDone;
}

int run_fit(const Arguments& arguments, Caller& caller) {
  if (arguments.operands.empty()) return run_benchmark_advice(arguments, caller);
  const Path out = arguments.text("out");
  const std::vector<Path> files(arguments.operands.begin(), arguments.operands.end());
  if (holds_serving_runs(files) ||
      (arguments.has("scenario") && !detail::holds_timings(files[0]) && !holds_routing(files)))
    return run_serving_fit(arguments, caller, files, out);
  if (holds_routing(files)) return run_routing_fit(arguments, caller, files, out);
  return run_timing_fit(arguments, caller, files, out);
}

}  // namespace

Command fit_command() {
  return {
      "fit",
      "[FILE...]",
      "Tune the simulator to your kernel timings, benchmark results or recorded routing",
      {{"out", "FILE", "The profile or the routing settings to write"},
       {"gpu", "NAME|FILE", "Use the timings of this GPU"},
       {"twin", "NAME",
        "Also use the kernel timings of this GPU, which has the same chip and memory"},
       {"engine", "NAME", "vllm, sglang, trtllm or atom"},
       {"backend", "PREFIX",
        "Use only this backend's timings; by default, the engine's newest version"},
       {"base", "PROFILE", "Keep this profile's entries for what was not measured"},
       {"node", "NAME|FILE", "The node that collectives were timed on"},
       {"fabric", "NAME|FILE", "The network that collectives were timed on"},
       {"model", "NAME|FILE", "The model whose routing was recorded"},
       {"scenario", "FILE",
        "The deployment that was measured; with no FILE, print benchmarks to run"},
       {"own-kernels", "", "Replace the engine's kernels with those of moesim-calibrate"},
       {"evidence", "", "Fit the serving evidence to tables of runs, for deployment.evidence_file"},
       {"from-scratch", "",
        "Fit each engine's overheads, without serving evidence, into the folder --out"}},
      {"moesim fit measured/ --out my-node.json",
       "moesim fit all_reduce.log --base h100-vllm --fabric ib-ndr --out my-cluster.json",
       "moesim fit --scenario mine.json",
       "moesim fit bench.json --scenario mine.json --out my-engine.json",
       "moesim fit tokens.jsonl --model mixtral-8x7b --out routing.json"},
      run_fit};
}

}  // namespace moesim
