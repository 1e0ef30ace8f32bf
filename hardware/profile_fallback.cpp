// Finds a stand-in for the timings that a profile lacks, and warns of borrowed or extrapolated
// ones.
#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "hardware/profile.hpp"

namespace moesim {
namespace {

// Distances rank the substitutes for a missing entry. They are judgements, not measurements.
constexpr double kUnrelated = std::numeric_limits<double>::infinity();
constexpr double kOtherEngine = 1.5;
// vLLM and SGLang share Triton kernels for experts; TensorRT-LLM's differ more than two GPUs do.
constexpr double kOtherExpertKernels = 5;

double gpu_distance(const Gpu& gpu, std::string_view measured) {
  if (measured == gpu.name) return 0;
  if (measured == gpu.profile_fallback()) return 1;
  return measured == "h100" ? 4.5 : 5;  // the best measured
}

double format_distance(WeightFormat a, WeightFormat b) {
  if (a == b) return 0;
  const auto four_bits = [](WeightFormat format) { return bytes_of(format.dtype) < Bytes{1}; };
  return a.dtype == b.dtype || (four_bits(a) && four_bits(b)) ? 2 : 3;
}

double key_distance(KernelKey a, KernelKey b) {
  if (kind_of(a.family) != kind_of(b.family)) return kUnrelated;
  return (a.family == b.family ? 0 : 4) + format_distance(a.format, b.format);
}

double key_distance(CollectiveKey a, CollectiveKey b) {
  const bool nccl_stands_in =
      a.operation == Collective::kEngineAllReduce && b.operation == Collective::kAllReduce;
  if (a.operation != b.operation && !nccl_stands_in) return kUnrelated;
  const bool both_networks = a.transport != Transport::kNvlink && b.transport != Transport::kNvlink;
  return (nccl_stands_in ? 6 : 0) + (a.transport == b.transport ? 0 : both_networks ? 6 : 12);
}

double engine_distance(KernelKey key, std::string_view a, std::string_view b) {
  if (a == b || key.family == KernelFamily::kGroupedExperts) return 0;
  const bool unlike = key.family == KernelFamily::kExperts && (a == "trtllm" || b == "trtllm");
  return unlike ? kOtherExpertKernels : kOtherEngine;
}

double engine_distance(CollectiveKey key, std::string_view a, std::string_view b) {
  return a != b && key.operation == Collective::kEngineAllReduce ? kOtherEngine : 0;
}

const std::vector<Profile>& shipped_profiles() {
  static const std::vector<Profile> profiles = [] {
    const Catalog catalog = profile_catalog();
    std::vector<Profile> all;
    for (const std::string_view name : catalog.names()) all.push_back(catalog.load<Profile>(name));
    return all;
  }();
  return profiles;
}

template <class Fit>
struct Substitute {
  Fit fit;
  const Profile* owner = nullptr;
  double distance = kUnrelated;
};

template <class Fit, class FitKey>
Substitute<Fit> nearest_fit(const Gpu& gpu, const Profile& profile,
                            std::vector<Fit> Profile::*entries, FitKey key, Warnings& warnings) {
  Substitute<Fit> best{.owner = &profile};
  const auto consider = [&](const Profile& owner) {
    const double apart =
        gpu_distance(gpu, owner.gpu) + engine_distance(key, owner.engine, profile.engine);
    for (const Fit& fit : owner.*entries) {
      const double distance = apart + key_distance(key, fit.key);
      if (distance < best.distance) best = {fit, &owner, distance};
    }
  };
  consider(profile);
  // The profile's own entry stands, even on another GPU: the user chose it.
  if (best.distance == kUnrelated || !(best.fit.key == key)) {
    std::for_each(shipped_profiles().begin(), shipped_profiles().end(), consider);
  }
  if (best.distance > 0) {
    warn_once(warnings, fmt::format("Times of {} on {} are borrowed from {} in the profile {}.",
                                    title(key), gpu.name, title(best.fit.key), best.owner->name));
  }
  return best;
}

// A GPU with far less arithmetic for its bandwidth (the H20) keeps its tensor cores fed, so that it
// comes nearer its peak than the GPU that was measured.
double peak_share_on(const Gpu& gpu, const Substitute<KernelFit>& found) {
  constexpr double kFarLess = 4;
  constexpr double kBestShare = 0.85;  // assumed; DeepGEMM reaches about 0.9 on the H20
  const double share = found.fit.peak_share;
  if (found.owner->gpu == gpu.name || !gpu_catalog().contains(found.owner->gpu)) return share;
  const auto measured = gpu_catalog().load<Gpu>(found.owner->gpu);
  const double ratio =
      (measured.bf16_tflops / measured.memory_gb_per_s) / (gpu.bf16_tflops / gpu.memory_gb_per_s);
  return ratio > kFarLess ? std::max(share, std::min(kBestShare, share * ratio)) : share;
}

}  // namespace

void warn_once(Warnings& warnings, std::string warning) {
  if (std::find(warnings.begin(), warnings.end(), warning) != warnings.end()) return;
  warnings.push_back(std::move(warning));
}

KernelFit find_fit(const Gpu& gpu, const Profile& profile, KernelKey key, Warnings& warnings) {
  Substitute<KernelFit> found = nearest_fit(gpu, profile, &Profile::kernels, key, warnings);
  found.fit.peak_share = peak_share_on(gpu, found);
  return found.fit;
}

CollectiveFit find_fit(const Gpu& gpu, const Profile& profile, CollectiveKey key,
                       Warnings& warnings) {
  return nearest_fit(gpu, profile, &Profile::collectives, key, warnings).fit;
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
