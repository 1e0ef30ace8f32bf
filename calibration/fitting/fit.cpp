#include "calibration/fitting/fit.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "calibration/fitting/entries.hpp"
#include "calibration/fitting/selection.hpp"
#include "core/statistics.hpp"

namespace moesim {
namespace {

std::string_view family_title(KernelKey key) {
  if (key.family >= KernelFamily::kPrefillGqa) return "prefill attention";
  if (key.family >= KernelFamily::kDecodeGqa) return "decode attention";
  return key.family == KernelFamily::kGemm ? "GEMM" : "expert FFN";
}

std::string_view family_title(CollectiveKey key) {
  return key.operation >= Collective::kNormalDispatch ? "dispatch and combine" : "collectives";
}

HeldOutError summarised(std::string_view name, const TimingSolution& solution) {
  return {std::string(name), static_cast<int>(solution.errors.size()),
          quantile(solution.errors, 0.5), quantile(solution.errors, 0.9), solution.whole_shapes};
}

class ProfileFitter {
 public:
  ProfileFitter(const FitTarget& target, FitResult& result) : target_(target), result_(result) {}

  template <class Timing, class Fit, class Hardware>
  void fit_all(const std::vector<Timing>& samples, const Hardware& hardware,
               std::vector<Fit>& entries) {
    for (const auto& [name, chosen] : preferred(samples)) {
      if (!enough_to_fit({chosen.begin(), chosen.end()})) {
        result_.warnings.push_back(
            fmt::format("{} is not fitted: it has {} points, and needs {} that span 3 sizes.", name,
                        chosen.size(), kMinPoints));
        continue;
      }
      const FittedEntry<Fit> entry = fit_entry(chosen, hardware);
      std::erase_if(entries, [&](const Fit& old) { return old.key == entry.fit.key; });
      entries.push_back(entry.fit);
      record(name, family_title(entry.fit.key), entry.solution);
    }
  }

  void summarise_families() {
    for (const auto& [name, pool] : families_) result_.families.push_back(summarised(name, pool));
  }

 private:
  // For each key, the samples of its most preferred backend.
  template <class Timing>
  auto preferred(const std::vector<Timing>& samples) {
    std::map<std::string, std::map<std::vector<int>, std::vector<const Timing*>>> ranked;
    for (const Timing& sample : samples) {
      const std::vector<int> rank = target_.preference(sample);
      if (!rank.empty()) ranked[title(sample.key)][rank].push_back(&sample);
    }
    std::map<std::string, std::vector<const Timing*>> best;
    std::size_t unused = samples.size();
    for (const auto& [name, by_rank] : ranked)
      unused -= (best[name] = by_rank.rbegin()->second).size();
    if (unused > 0) {
      result_.unused_rows["of another GPU, engine or version"] += static_cast<int>(unused);
    }
    return best;
  }

  void record(std::string_view name, std::string_view family, const TimingSolution& solution) {
    result_.entries.push_back(summarised(name, solution));
    TimingSolution& pool = families_[family];
    pool.errors.insert(pool.errors.end(), solution.errors.begin(), solution.errors.end());
    pool.whole_shapes = pool.whole_shapes && solution.whole_shapes;
  }

  const FitTarget& target_;
  FitResult& result_;
  std::map<std::string_view, TimingSolution> families_;
};

Profile starting_profile(const FitRequest& request, const FitTarget& target,
                         const std::optional<Profile>& base) {
  const std::string& gpu = target.cluster.node.gpu.name;
  if (base && (base->gpu != gpu || base->engine != target.engine)) {
    throw InputError("--base", fmt::format("is for {} with {}, not {} with {}; leave it out, and "
                                           "what was not measured is borrowed",
                                           base->gpu, base->engine, gpu, target.engine));
  }
  Profile profile = base.value_or(Profile{.gpu = gpu, .engine = target.engine});
  profile.name = request.name;
  if (!base || profile_catalog().contains(request.base)) {
    profile.engine_costs = engine_costs_catalog().load<EngineCosts>(target.engine);
    profile.engine_costs_name = target.engine;
  }
  return profile;
}

void note_sources(const Measurements& measurements, std::vector<std::string>& sources) {
  sources.insert(sources.end(), measurements.files.begin(), measurements.files.end());
  if (!measurements.device) return;
  const std::vector<std::string>& versions = measurements.device->versions;
  sources.insert(sources.end(), versions.begin(), versions.end());
}

void warn_of_assumed_fabric(const Measurements& measurements, const FitTarget& target,
                            Warnings& warnings) {
  for (const CollectiveSample& sample : measurements.collectives) {
    if (sample.nodes == 1 || sample.gbit_per_s > 0 || target.preference(sample).empty()) continue;
    return warnings.push_back(
        fmt::format("Some timings do not give their network's rate; {} is assumed. Set --fabric.",
                    target.cluster.fabric.name));
  }
}

[[noreturn]] void refuse_too_few(const FitResult& result) {
  std::string text = fmt::format(
      "too few points to fit anything for {} with {}; measure more "
      "sizes, or check --gpu, --engine and --backend",
      result.profile.gpu, result.profile.engine);
  for (const std::string& warning : result.warnings) text += "\n  " + warning;
  throw InputError(text);
}

}  // namespace

FitResult fit_profile(const Measurements& measurements, const FitRequest& request,
                      Warnings warnings) {
  std::optional<Profile> base;
  if (!request.base.empty()) base = profile_catalog().load<Profile>(request.base);
  const FitTarget target = choose_target(measurements, request, base, warnings);
  if (request.fabric.empty()) warn_of_assumed_fabric(measurements, target, warnings);
  const Gpu& gpu = target.cluster.node.gpu;
  FitResult result{.profile = starting_profile(request, target, base),
                   .published = compare_with_published(measurements.kernels, gpu.name),
                   .unused_rows = measurements.unused_rows,
                   .warnings = std::move(warnings)};
  if (target.own_device) result.device = gpu;
  note_sources(measurements, result.profile.sources);

  ProfileFitter fitter(target, result);
  fitter.fit_all(measurements.kernels, gpu, result.profile.kernels);
  fitter.fit_all(measurements.collectives, target.cluster, result.profile.collectives);
  fitter.summarise_families();
  if (result.entries.empty()) refuse_too_few(result);
  return result;
}

Path device_path(const Path& profile) { return Path(profile).replace_extension(".gpu.json"); }

void save_fit(const FitResult& result, const Path& out) {
  write_file(out, to_json_text(result.profile));
  if (result.device) write_file(device_path(out), to_json_text(*result.device));
}

}  // namespace moesim
