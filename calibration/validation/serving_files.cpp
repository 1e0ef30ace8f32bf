#include "calibration/validation/serving_files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "calibration/evidence/own_fit.hpp"
#include "calibration/validation/bench_results.hpp"
#include "calibration/validation/scrapes.hpp"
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

// Returns whether there were any. The same run would otherwise count twice.
bool forget_own_runs(std::vector<MeasuredRun>& runs) {
  bool any = false;
  for (MeasuredRun& run : runs) {
    if (!run.scenario) continue;
    for (const auto& each : detail::pools_of(run.scenario->deployment)) {
      if (std::optional<Profile>& profile = each.pool->profile)
        any = std::exchange(profile->own_runs, {}).has_value() || any;
    }
  }
  return any;
}

bool has_built_in_timings(Profile profile) {
  if (profile.own_runs) return profile.own_runs->built_in_timings;
  if (!profile_catalog().contains(profile.name)) return false;
  auto built_in = profile_catalog().load<Profile>(profile.name);
  built_in.engine = profile.engine;
  const std::string costs = to_json_text(profile.engine_costs);
  built_in.engine_costs = profile.engine_costs;
  return to_json_text(built_in) == to_json_text(profile) &&
         std::ranges::any_of(engine_costs_catalog().names(), [&](std::string_view name) {
           return to_json_text(engine_costs_catalog().load<EngineCosts>(name)) == costs;
         });
}

// Past some factor, a scenario is more likely wrong than an engine slow.
void warn_of_misfits(const EngineFit& fit, Warnings& warnings) {
  constexpr double kSuspect = 1.75;  // a judgement
  for (const ValidatedRun& row : fit.before.rows) {
    const double ratio =
        1 + row.error(row.run.measured[kTpotMean] ? kTpotMean : kOutputRate).value_or(0);
    if (!row.prediction.error.empty()) {
      warnings.push_back(fmt::format("Left out: {}: {}", row.run.id, row.prediction.error));
    } else if (ratio > kSuspect || ratio < 1 / kSuspect) {
      warnings.push_back(
          fmt::format("{} is a factor of {:.1f} from its scenario. It is fitted, but check the "
                      "model, its format, the node and the layout.",
                      row.run.id, std::max(ratio, 1 / ratio)));
    }
  }
}

[[noreturn]] void refuse_as_bench_result(const Path& file) {
  throw InputError(file.string(),
                   "is no benchmark result that moesim reads; give what vllm bench serve or "
                   "SGLang's bench_serving saved or "
                   "printed, guidellm's report, aiperf's profile_export_aiperf.json, or a stage of "
                   "inference-perf, or two scrapes of Prometheus metrics");
}

}  // namespace

bool holds_serving_runs(const std::vector<Path>& files) {
  return is_bench_result(files[0]) || is_serving_table(files[0]);
}

std::vector<MeasuredRun> read_serving_runs(const std::vector<Path>& files, const Path& scenario,
                                           const std::vector<std::string>& settings) {
  std::vector<MeasuredRun> runs;
  std::vector<Path> scrapes;
  for (const Path& file : files) {
    const bool bench = is_bench_result(file);
    if (!bench && !scenario.empty() && !is_serving_table(file)) refuse_as_bench_result(file);
    if (bench == scenario.empty()) {
      throw InputError(file.string(), bench ? "does not say what was deployed; add --scenario FILE"
                                            : "is a table whose rows say what was deployed, so it "
                                              "takes no --scenario; remove that");
    }
    if (detail::is_scrape(file)) {
      scrapes.push_back(file);
      continue;
    }
    std::ranges::move(
        bench ? read_bench_results(file, scenario, settings) : read_serving_table(file, settings),
        std::back_inserter(runs));
  }
  if (!scrapes.empty())
    std::ranges::move(detail::read_scraped_runs(scrapes, scenario, settings),
                      std::back_inserter(runs));
  return runs;
}

EngineFit correct_profile(std::vector<MeasuredRun> runs, std::string_view engine,
                          std::string_view gpu, const Path& out, Warnings& warnings,
                          const Progress& progress) {
  Profile profile = choose_profile(runs, engine, gpu, warnings);
  if (forget_own_runs(runs))
    warnings.emplace_back(
        "The scenario's profile was fitted to earlier runs, which this fit replaces; give their "
        "files too, to keep them.");
  detail::OwnFit fit = detail::fit_own_runs(std::move(runs), progress);
  warn_of_misfits(fit.errors, warnings);
  fit.own.built_in_timings = has_built_in_timings(profile);
  fit.errors.costs.fill(profile.engine_costs);
  profile.name = out.stem().string();
  profile.own_runs = fit.own;
  write_file(out, to_json_text(profile));
  return std::move(fit.errors);
}

void save_engine_costs(const EngineFit& fit, const Path& folder) {
  for (std::size_t i = 0; i < kReleases.size(); ++i) {
    write_file(folder / fmt::format("{}.json", kReleases[i].name), to_json_text(fit.costs[i]));
  }
}

}  // namespace moesim
