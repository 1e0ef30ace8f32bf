#include "calibration/fitting/fit.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "calibration/fitting/entries.hpp"
#include "calibration/fitting/node_health.hpp"
#include "calibration/fitting/scenario_effect.hpp"
#include "calibration/fitting/selection.hpp"
#include "core/statistics.hpp"
#include "hardware/kernel_work.hpp"

namespace moesim {
namespace {

std::string_view family_title(KernelKey key) {
  using enum detail::KernelWork;
  switch (detail::work_of(key.family)) {
    case kGemm:
      return "GEMM";
    case kExperts:
      return key.family == KernelFamily::kFusedExperts ? "fused experts" : "expert FFN";
    case kDecodeAttention:
      return "decode attention";
    case kPrefillAttention:
      return "prefill attention";
    case kSparseDecode:
    case kSparsePrefill:
      return "sparse attention";
    case kIndexer:
      return "indexer";
    case kStateDecode:
    case kStatePrefill:
    case kConvDecode:
    case kConvPrefill:
      return "linear attention";
    case kHyperConnection:
      return "hyper-connections";
  }
  invariant_broken("a kernel family has no title");
}

std::string_view family_title(CollectiveKey key) {
  if (key.operation >= Collective::kOneSidedDispatch) return "NVLink and MORI exchanges";
  return detail::is_exchange(key.operation) ? "dispatch and combine" : "collectives";
}

// A block of kernels is fitted after those that it includes.
bool fitted_last(const KernelSample& sample) { return !sample.included.empty(); }
bool fitted_last(const CollectiveSample& /*sample*/) { return false; }

HeldOutError summarised(std::string_view name, const TimingSolution& solution) {
  return {std::string(name),
          static_cast<int>(solution.errors.size()),
          quantile(solution.errors, 0.5),
          quantile(solution.errors, 0.9),
          solution.whole_shapes,
          solution.errors};
}

class ProfileFitter {
 public:
  ProfileFitter(const FitTarget& target, FitResult& result) : target_(target), result_(result) {}

  template <class Timing, class Fit>
  void fit_all(const std::vector<Timing>& samples, std::vector<Fit>& entries) {
    const auto by_name = preferred(samples);
    std::vector<std::pair<std::string, std::vector<const Timing*>>> in_order(by_name.begin(),
                                                                             by_name.end());
    std::stable_partition(in_order.begin(), in_order.end(),
                          [](const auto& each) { return !fitted_last(*each.second.front()); });
    for (const auto& [name, chosen] : in_order) {
      if (!enough_to_fit({chosen.begin(), chosen.end()})) {
        result_.warnings.push_back(
            fmt::format("{} is not fitted: it has {} points, and needs {} that span 3 sizes.", name,
                        chosen.size(), kMinPoints));
        continue;
      }
      const FittedEntry<Fit> entry = fit_one(chosen, cluster_of(*chosen.front()));
      std::erase_if(entries, [&](const Fit& old) { return old.key == entry.fit.key; });
      entries.push_back(entry.fit);
      record(name, family_title(entry.fit.key), entry.solution);
    }
  }

  void summarise_families() {
    for (const auto& [name, pool] : families_) result_.families.push_back(summarised(name, pool));
  }

 private:
  // An entry is a share of the rates where it was timed, or the node's scales would count twice.
  template <class Timing>
  Cluster cluster_of(const Timing& sample) const {
    return result_.node && target_.is_of_node(sample)
               ? as_measured(target_.cluster, result_.node->scales)
               : target_.cluster;
  }

  FittedEntry<KernelFit> fit_one(const std::vector<const KernelSample*>& samples,
                                 const Cluster& cluster) const {
    return detail::fit_entry_in(result_.profile, samples, cluster.node.gpu);
  }
  FittedEntry<CollectiveFit> fit_one(const std::vector<const CollectiveSample*>& samples,
                                     const Cluster& cluster) const {
    std::vector<CollectiveSample> scaled;  // some state their NICs' nominal rate
    scaled.reserve(samples.size());
    std::vector<const CollectiveSample*> addresses;
    for (const CollectiveSample* sample : samples) {
      scaled.emplace_back(*sample).gbit_per_s *=
          cluster.fabric.gbit_per_s / target_.cluster.fabric.gbit_per_s;
      addresses.push_back(&scaled.back());
    }
    return fit_entry(addresses, cluster);
  }

  // For each key, the samples of its most preferred backend.
  template <class Timing>
  std::map<std::string, std::vector<const Timing*>> preferred(const std::vector<Timing>& samples) {
    std::map<std::string, std::map<std::vector<int>, std::vector<const Timing*>>> ranked;
    std::size_t unused = samples.size();
    for (const Timing& sample : samples) {
      const std::vector<int> rank = target_.preference(sample);
      if (!rank.empty() && sample.backend == kOwnBackend && target_.keeps_engine_kernels) {
        ++result_.unused_rows
              ["of moesim's own kernels, which only scale the engine's; see --own-kernels"];
        --unused;
      } else if (!rank.empty())
        ranked[title(sample.key)][rank].push_back(&sample);
    }
    std::map<std::string, std::vector<const Timing*>> best;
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
  if (!base && target.scales_node) {
    const Profile built_in = default_profile(target.cluster.node.gpu, target.engine);
    if (built_in.gpu == gpu) profile = built_in;
  }
  if (profile.own_runs) profile.own_runs->built_in_timings = false;
  profile.name = request.name;
  if (!base || profile_catalog().contains(request.base)) {
    profile.engine_costs_name = detail::costs_name_of(target.engine);
    profile.engine_costs = engine_costs_catalog().load<EngineCosts>(profile.engine_costs_name);
  }
  return profile;
}

void note_sources(const Measurements& measurements, std::vector<std::string>& sources) {
  for (const std::string& file : measurements.files) {
    if (std::ranges::count(sources, file) == 0) sources.push_back(file);
  }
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

void scale_to_node(const Measurements& measurements, const FitTarget& target, FitResult& result) {
  detail::NodeEvidence evidence;
  if (measurements.device) evidence.device = &*measurements.device;
  for (const KernelSample& sample : measurements.kernels) {
    if (target.is_of_node(sample) && sample.key.family == KernelFamily::kGemm)
      evidence.gemms.push_back(&sample);
  }
  for (const CollectiveSample& sample : measurements.collectives) {
    if (target.is_of_node(sample)) evidence.collectives.push_back(&sample);
  }
  const NodeScales before = result.profile.node_scales.value_or(NodeScales{});
  NodeHealth health = detail::check_node(
      evidence, target.cluster, default_profile(target.cluster.node.gpu, target.engine), before);
  if (health.figures.empty()) return;
  result.profile.node_scales = health.scales;
  for (const std::string& fault : health.faults)
    result.warnings.push_back("The node looks sick. " + fault);
  if (result.profile.own_runs && health.scales != before) {
    result.warnings.emplace_back(
        "The base was fitted to serving runs, which may hold these differences already. Fit those "
        "runs again, on the new profile.");
  }
  result.node = std::move(health);
}

void add_effect(const FitRequest& request, const FitTarget& target, FitResult& result) {
  if (request.scenario) {
    const std::string& gpu = request.scenario->cluster.node.gpu.name;
    request.scenario->require(
        gpu == result.profile.gpu, "cluster.node",
        fmt::format("has {} GPUs, and the measurements are of {}; give a scenario on that node",
                    gpu, result.profile.gpu));
    result.effect = detail::effect_on(*request.scenario, result.profile);
  } else if (result.node && gpu_catalog().contains(result.profile.gpu)) {
    result.effect =
        detail::effect_on(detail::example_on(target.cluster, result.profile), result.profile);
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
  if (request.fabric.empty() && !request.scenario)
    warn_of_assumed_fabric(measurements, target, warnings);
  const Gpu& gpu = target.cluster.node.gpu;
  FitResult result{.profile = starting_profile(request, target, base),
                   .published = compare_with_published(measurements.kernels, gpu.name),
                   .unused_rows = measurements.unused_rows,
                   .warnings = std::move(warnings)};
  if (target.own_device) result.device = gpu;
  note_sources(measurements, result.profile.sources);

  if (target.scales_node) scale_to_node(measurements, target, result);
  ProfileFitter fitter(target, result);
  fitter.fit_all(measurements.kernels, result.profile.kernels);
  fitter.fit_all(measurements.collectives, result.profile.collectives);
  fitter.summarise_families();
  if (result.entries.empty() && !result.node) refuse_too_few(result);
  if (target.scales_node && request.own_kernels) {
    result.warnings.emplace_back(
        "The times are now those of moesim's kernels, which no engine runs; what published runs "
        "say of the engine's experts and attention is left out.");
  }
  add_effect(request, target, result);
  return result;
}

Path device_path(const Path& profile) { return Path(profile).replace_extension(".gpu.json"); }

void save_fit(const FitResult& result, const Path& out) {
  write_file(out, to_json_text(result.profile));
  if (result.device) write_file(device_path(out), to_json_text(*result.device));
}

}  // namespace moesim
