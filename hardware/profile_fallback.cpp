// Finds a stand-in for the timings that a profile lacks, and warns of borrowed or extrapolated
// ones. One order serves every GPU, so that GPUs with the same chip borrow alike.
#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <limits>
#include <map>
#include <mutex>
#include <tuple>

#include "hardware/kernel_work.hpp"
#include "hardware/profile.hpp"

namespace moesim {
namespace {

// Distances rank the stand-ins. They are judgements, not measurements.
constexpr double kUnrelated = std::numeric_limits<double>::infinity();
constexpr double kOtherEngine = 1.5;
constexpr double kOtherFamily = 4;
// vLLM and SGLang share most kernels for experts and sparse attention; TensorRT-LLM's differ from
// theirs more than two families do.
constexpr double kTrtllmKernels = 5;
// Among unrelated GPUs the best measured, Hopper, comes before the same engine on another.
constexpr double kLessMeasured = 1.75;

enum class Kinship { kSameChip, kSameArchitecture, kBothAmd, kNone };

// Compared member by member.
struct Remoteness {
  double work = kUnrelated;  // another algorithm or link, which no likeness of GPUs makes up for
  Kinship kinship = Kinship::kNone;
  double kernel = 0;  // another family, format or engine
  int fallbacks = 0;  // steps of profile_fallback to the GPU that was measured

  auto members() const { return std::tuple{work, kinship, kernel, fallbacks}; }
  bool operator<(const Remoteness& other) const { return members() < other.members(); }
  bool exact() const { return members() == Remoteness{0, Kinship::kSameChip}.members(); }
};

const Gpu* catalog_gpu(const std::string& name) {
  static const std::map<std::string, Gpu> gpus = [] {
    const Catalog catalog = gpu_catalog();
    std::map<std::string, Gpu> all;
    for (const std::string_view each : catalog.names()) all.emplace(each, catalog.load<Gpu>(each));
    return all;
  }();
  const auto found = gpus.find(name);
  return found == gpus.end() ? nullptr : &found->second;
}

// Named <gpu>-<engine>. It is read on first use, since reading all would double a short run.
class ShippedProfile {
 public:
  explicit ShippedProfile(std::string_view name) : name_(name) {}

  std::string gpu() const { return name_.substr(0, name_.rfind('-')); }
  std::string engine() const { return name_.substr(name_.rfind('-') + 1); }
  const Profile& profile() const {
    std::call_once(read_, [this] { profile_ = profile_catalog().load<Profile>(name_); });
    return profile_;
  }

 private:
  std::string name_;
  mutable std::once_flag read_;
  mutable Profile profile_;
};

const std::deque<ShippedProfile>& shipped_profiles() {
  static const std::deque<ShippedProfile> profiles = [] {
    const Catalog catalog = profile_catalog();
    std::deque<ShippedProfile> all;
    for (const std::string_view name : catalog.names()) all.emplace_back(name);
    return all;
  }();
  return profiles;
}

// A GPU shares its chip with its profile_fallback, and with that one's in turn.
Remoteness gpu_remoteness(const Gpu& gpu, const std::string& measured) {
  constexpr int kLongestChain = 3;
  const Gpu* step = &gpu;
  for (int fallbacks = 0; step != nullptr && fallbacks <= kLongestChain; ++fallbacks) {
    if (step->name == measured) return {0, Kinship::kSameChip, 0, fallbacks};
    step = catalog_gpu(step->profile_fallback());
  }
  const Gpu* other = catalog_gpu(measured);
  const bool reference = measured == "h100" || measured == "h200";
  // The L40S comes last: its PCIe was timed on a host where 8 GPUs reduce at only 2 GB/s.
  const int order = measured == "h100" ? 0 : (measured == "l40s" ? 2 : 1);
  if (other != nullptr && !gpu.architecture.empty() && other->architecture == gpu.architecture) {
    return {0, Kinship::kSameArchitecture, 0, order};
  }
  if (other != nullptr && other->from_amd() && gpu.from_amd()) return {0, Kinship::kBothAmd};
  return {0, Kinship::kNone, reference ? 0 : kLessMeasured, order};
}

// Kernels are alike if their weights are as wide, and then if their activations are.
double format_distance(WeightFormat a, WeightFormat b) {
  if (a == b) return 0;
  const bool same_weights = weight_bits(a.dtype) == weight_bits(b.dtype);
  const bool same_inputs = activation_bits(a) == activation_bits(b);
  if (a.dtype == Dtype::kInt8 && !same_inputs) return 3.5;  // widening is what decides its speed
  return (same_weights ? 2 : 3) + (same_inputs ? 0 : 0.25) + (a.dtype == b.dtype ? 0 : 0.125);
}

Remoteness key_remoteness(KernelKey wanted, KernelKey found) {
  using detail::KernelWork;
  const KernelWork work = detail::work_of(wanted.family);
  if (work != detail::work_of(found.family)) return {};
  const double formats = format_distance(wanted.format, found.format);
  if (wanted.family == found.family) return {.work = 0, .kernel = formats};
  const bool fused =
      wanted.family == KernelFamily::kFusedExperts || found.family == KernelFamily::kFusedExperts;
  const bool same_algorithm = (work == KernelWork::kExperts && !fused) ||
                              work == KernelWork::kDecodeAttention ||
                              work == KernelWork::kPrefillAttention;
  return {.work = same_algorithm ? 0.0 : 1.0, .kernel = kOtherFamily + formats};
}

// NCCL stands in for an engine's all-reduce, and DeepEP's normal mode for exchanges like it.
double operation_distance(Collective wanted, Collective found) {
  if (wanted == found) return 0;
  if (wanted == Collective::kEngineAllReduce && found == Collective::kAllReduce) return 0.5;
  const Collective normal =
      detail::is_dispatch(wanted) ? Collective::kNormalDispatch : Collective::kNormalCombine;
  return detail::is_relayed(wanted) && found == normal ? 1.5 : kUnrelated;
}

Remoteness key_remoteness(CollectiveKey wanted, CollectiveKey found) {
  const auto between_nodes = [](Transport transport) {
    return transport == Transport::kInfiniband || transport == Transport::kEfa;
  };
  const double links = between_nodes(wanted.transport) == between_nodes(found.transport) ? 1 : 2;
  return {operation_distance(wanted.operation, found.operation) +
          (wanted.transport == found.transport ? 0 : links)};
}

// On AMD's GPUs every engine calls aiter's kernels.
double engine_distance(const KernelFit& fit, std::string_view a, std::string_view b) {
  const KernelFamily family = fit.key.family;
  if (a == b || detail::serves_every_engine(family) || fit.origin.backend.starts_with("aiter"))
    return 0;
  const detail::KernelWork work = detail::work_of(family);
  const bool sparse =
      work == detail::KernelWork::kSparseDecode || work == detail::KernelWork::kSparsePrefill;
  const bool own_kernels = family == KernelFamily::kExperts || sparse;
  return own_kernels && (a == "trtllm" || b == "trtllm") ? kTrtllmKernels : kOtherEngine;
}

double engine_distance(const CollectiveFit& fit, std::string_view a, std::string_view b) {
  return a != b && fit.key.operation == Collective::kEngineAllReduce ? kOtherEngine : 0;
}

// ATOM is nearest to vLLM, whose plug-in it also is.
std::string_view measured_engine(std::string_view engine) {
  return engine == "atom" ? "vllm" : engine;
}

template <class Fit>
struct Substitute {
  Fit fit;
  const Profile* owner = nullptr;
  Remoteness remoteness;
};

template <class Fit, class FitKey>
Substitute<Fit> nearest_fit(const Gpu& gpu, const Profile& profile,
                            std::vector<Fit> Profile::*entries, FitKey key) {
  Substitute<Fit> best{.owner = &profile};
  const auto consider = [&](const Profile& owner, const Remoteness& apart) {
    for (const Fit& fit : owner.*entries) {
      Remoteness all = key_remoteness(key, fit.key);
      if (all.work == kUnrelated) continue;
      all.kinship = apart.kinship;
      all.kernel += apart.kernel + engine_distance(fit, measured_engine(owner.engine),
                                                   measured_engine(profile.engine));
      all.fallbacks = apart.fallbacks;
      if (all < best.remoteness) best = {fit, &owner, all};
    }
  };
  consider(profile, gpu_remoteness(gpu, profile.gpu));
  // The profile's own entry stands, even on another GPU: the user chose it.
  if (best.remoteness.work == 0 && best.fit.key == key) return best;
  // The nearest kin come first, so that the others need seldom be read.
  using enum Kinship;
  for (const Kinship kinship : {kSameChip, kSameArchitecture, kBothAmd, kNone}) {
    for (const ShippedProfile& shipped : shipped_profiles()) {
      const Remoteness apart = gpu_remoteness(gpu, shipped.gpu());
      if (apart.kinship == kinship && apart < best.remoteness) consider(shipped.profile(), apart);
    }
  }
  return best;
}

template <class Fit, class FitKey>
void warn_if_borrowed(const Gpu& gpu, FitKey key, const Substitute<Fit>& found,
                      Warnings& warnings) {
  if (found.remoteness.exact()) return;
  warn_once(warnings, fmt::format("Times of {} on {} are borrowed from {} in the profile {}.",
                                  title(key), gpu.name, title(found.fit.key), found.owner->name));
}

void warn_if_poorly_fitted(const KernelFit& fit, Warnings& warnings) {
  constexpr double kPoorMedian = 0.3;
  if (fit.origin.median_error.value_or(0) <= kPoorMedian) return;
  warn_once(
      warnings,
      fmt::format("Times of {} are rough: their fit to {} is off by {:.0f}% at the median.",
                  title(fit.key), fit.origin.backend, 100 * fit.origin.median_error.value_or(0)));
}

// A GPU with far less arithmetic for its bandwidth (the H20) keeps its tensor cores fed, so that it
// comes nearer its peak than the GPU that was measured.
double fed_peak_share(const Gpu& gpu, const Gpu& measured, double share) {
  constexpr double kFarLess = 4;
  constexpr double kBestShare = 0.85;  // assumed; DeepGEMM reaches about 0.9 on the H20
  const double ratio =
      (measured.bf16_tflops / measured.memory_gb_per_s) / (gpu.bf16_tflops / gpu.memory_gb_per_s);
  return ratio > kFarLess ? std::max(share, std::min(kBestShare, share * ratio)) : share;
}

// A GPU whose GEMMs stay further below their peak than the lender's is taken to do so in all.
double peak_share_on(const Gpu& gpu, const Profile& profile, const Substitute<KernelFit>& found) {
  const Gpu* measured = catalog_gpu(found.owner->gpu);
  if (measured == nullptr || measured->name == gpu.name) return found.fit.peak_share;
  const double share = fed_peak_share(gpu, *measured, found.fit.peak_share);
  if (found.remoteness.kinship <= Kinship::kSameArchitecture) return share;
  const KernelKey gemm{KernelFamily::kGemm};
  const auto own = nearest_fit(gpu, profile, &Profile::kernels, gemm);
  if (own.remoteness.kinship != Kinship::kSameChip) return share;
  const auto lender = nearest_fit(*measured, *found.owner, &Profile::kernels, gemm);
  return share * std::min(1.0, own.fit.peak_share / lender.fit.peak_share);
}

// A profile that a user fitted to an nccl-tests log calls all links inside its node NVLink.
const CollectiveFit* own_entry_for_pcie(const Gpu& gpu, const Profile& profile, CollectiveKey key) {
  if (key.transport != Transport::kPcie || profile.gpu != gpu.name ||
      profile_catalog().contains(profile.name)) {
    return nullptr;
  }
  for (const Transport transport : {Transport::kPcie, Transport::kNvlink}) {
    for (const CollectiveFit& fit : profile.collectives) {
      if (fit.key.transport == transport &&
          operation_distance(key.operation, fit.key.operation) < 1 &&
          (transport == Transport::kNvlink || fit.key == key)) {
        return &fit;
      }
    }
  }
  return nullptr;
}

}  // namespace

void warn_once(Warnings& warnings, std::string warning) {
  if (std::find(warnings.begin(), warnings.end(), warning) != warnings.end()) return;
  warnings.push_back(std::move(warning));
}

Profile default_profile(const Gpu& gpu, std::string_view engine) {
  const ShippedProfile* nearest = nullptr;
  for (const ShippedProfile& shipped : shipped_profiles()) {
    if (shipped.engine() != measured_engine(engine)) continue;
    if (nearest == nullptr ||
        gpu_remoteness(gpu, shipped.gpu()) < gpu_remoteness(gpu, nearest->gpu())) {
      nearest = &shipped;
    }
  }
  if (nearest == nullptr) throw InputError("engine", suggest(engine, detail::profile_engines()));
  Profile profile = nearest->profile();
  if (profile.engine != engine) {
    profile.engine = engine;
    profile.engine_costs = engine_costs_catalog().load<EngineCosts>(detail::costs_name_of(engine));
  }
  return profile;
}

KernelFit find_fit(const Gpu& gpu, const Profile& profile, KernelKey key, Warnings& warnings) {
  // Assumed for top-k and sorting, which grouped kernels are timed without: three small kernels.
  constexpr double kRoutingUs = 10;
  Substitute<KernelFit> found = nearest_fit(gpu, profile, &Profile::kernels, key);
  warn_if_borrowed(gpu, key, found, warnings);
  warn_if_poorly_fitted(found.fit, warnings);
  if (const std::string_view costs = detail::costs_name_of(profile.engine);
      costs != profile.engine && !profile.engine_costs.takes_evidence) {
    warn_once(warnings, fmt::format("The costs of {} beyond its kernels are borrowed from {}.",
                                    profile.engine, costs));
  }
  if (found.remoteness.kinship != Kinship::kSameChip || found.fit.key != key)
    found.fit.correction.reset();
  found.fit.peak_share = peak_share_on(gpu, profile, found);
  if (key.family == KernelFamily::kExperts &&
      found.fit.key.family == KernelFamily::kGroupedExperts) {
    found.fit.fixed_us += kRoutingUs;
  }
  return found.fit;
}

CollectiveFit find_fit(const Gpu& gpu, const Profile& profile, CollectiveKey key,
                       Warnings& warnings) {
  if (const CollectiveFit* own = own_entry_for_pcie(gpu, profile, key)) return *own;
  Substitute<CollectiveFit> found = nearest_fit(gpu, profile, &Profile::collectives, key);
  warn_if_borrowed(gpu, key, found, warnings);
  if (gpu.from_amd() && found.remoteness.kinship == Kinship::kNone) {
    // No switch adds for a mesh, so its links give no more than RCCL's all-reduce gets from them.
    const CollectiveFit rccl =
        nearest_fit(gpu, profile, &Profile::collectives, CollectiveKey{}).fit;
    found.fit.nvlink_share = std::min(found.fit.nvlink_share, rccl.nvlink_share);
    found.fit.few_ranks_penalty = rccl.few_ranks_penalty;
  }
  return found.fit;
}

void check_extent(const Extent& extent, double value, std::string_view subject,
                  std::string_view dimension, Warnings& warnings) {
  if (!extent.known() || (value >= extent.min && value <= extent.max)) return;
  warn_once(
      warnings,
      fmt::format("Times of {} are extrapolated to {:.0f} {}; {:.0f} to {:.0f} were measured.",
                  subject, value, dimension, extent.min, extent.max));
}

}  // namespace moesim
