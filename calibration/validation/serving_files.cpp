#include "calibration/validation/serving_files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "calibration/validation/bench_results.hpp"
#include "calibration/validation/serving_table.hpp"

namespace moesim {
namespace {

const Profile* profile_of(const MeasuredRun& run) {
  if (!run.scenario || !run.scenario->deployment.pool.profile) return nullptr;
  return &*run.scenario->deployment.pool.profile;
}

std::string_view engine_of(const MeasuredRun& run) {
  return run.scenario ? name_of(kEngines, run.scenario->deployment.engine) : "";
}

template <class KeyOf>
const MeasuredRun& commonest(const std::vector<MeasuredRun>& runs, const KeyOf& key_of) {
  std::map<std::string_view, int> counts;
  for (const MeasuredRun& run : runs) ++counts[key_of(run)];
  return *std::ranges::max_element(runs, {},
                                   [&](const MeasuredRun& run) { return counts[key_of(run)]; });
}

// Keeps only the runs of the chosen engine.
Profile choose_profile(std::vector<MeasuredRun>& runs, std::string_view engine,
                       std::string_view gpu, Warnings& warnings) {
  const std::string first_error = runs[0].error;
  std::erase_if(runs, [&](const MeasuredRun& run) {
    if (!run.scenario) warnings.push_back(fmt::format("Left out: {}", run.error));
    return !run.scenario;
  });
  if (runs.empty()) throw InputError(first_error);
  if (engine.empty()) engine = engine_of(commonest(runs, engine_of));
  const std::size_t others =
      std::erase_if(runs, [&](const MeasuredRun& run) { return engine_of(run) != engine; });
  if (runs.empty()) throw InputError("--engine", fmt::format("no run is of {}; remove it", engine));
  if (others > 0) {
    warnings.push_back(fmt::format(
        "{} runs of engines other than {} were left out; --engine chooses.", others, engine));
  }
  if (!gpu.empty()) return default_profile(gpu_catalog().load<Gpu>(gpu), engine);
  return *profile_of(commonest(
      runs, [](const MeasuredRun& run) { return std::string_view(profile_of(run)->name); }));
}

[[noreturn]] void refuse_as_bench_result(const Path& file) {
  throw InputError(file.string(),
                   "is no benchmark result that moesim reads; give what vllm bench serve or "
                   "SGLang's bench_serving saved or "
                   "printed, guidellm's report, aiperf's profile_export_aiperf.json, or a stage of "
                   "inference-perf");
}

}  // namespace

bool holds_serving_runs(const std::vector<Path>& files) {
  return is_bench_result(files[0]) || is_serving_table(files[0]);
}

std::vector<MeasuredRun> read_serving_runs(const std::vector<Path>& files, const Path& scenario,
                                           const std::vector<std::string>& settings) {
  std::vector<MeasuredRun> runs;
  for (const Path& file : files) {
    const bool bench = is_bench_result(file);
    if (!bench && !scenario.empty() && !is_serving_table(file)) refuse_as_bench_result(file);
    if (bench == scenario.empty()) {
      throw InputError(file.string(), bench ? "does not say what was deployed; add --scenario FILE"
                                            : "is a table whose rows say what was deployed, so it "
                                              "takes no --scenario; remove that");
    }
    std::ranges::move(
        bench ? read_bench_results(file, scenario, settings) : read_serving_table(file, settings),
        std::back_inserter(runs));
  }
  return runs;
}

EngineFit correct_profile(std::vector<MeasuredRun> runs, std::string_view engine,
                          std::string_view gpu, const Path& out, Warnings& warnings,
                          const Progress& progress) {
  Profile profile = choose_profile(runs, engine, gpu, warnings);
  CostsByRelease prior;
  prior.fill(profile.engine_costs);
  EngineFit fit = fit_engine_costs(runs, prior, progress);
  profile.name = out.stem().string();
  profile.engine_costs = fit.costs[runs[0].release];
  profile.engine_costs_name.clear();
  write_file(out, to_json_text(profile));
  return fit;
}

void save_engine_costs(const EngineFit& fit, const Path& folder) {
  for (std::size_t i = 0; i < kReleases.size(); ++i) {
    write_file(folder / fmt::format("{}.json", kReleases[i].name), to_json_text(fit.costs[i]));
  }
}

}  // namespace moesim
