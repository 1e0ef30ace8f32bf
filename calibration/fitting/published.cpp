#include <fmt/core.h>

#include <algorithm>

#include "calibration/fitting/fit.hpp"
#include "core/statistics.hpp"

namespace moesim {
namespace {

// Either kind of FP8 scale counts as the same layer.
std::string layer_title(const KernelSample& sample) {
  return fmt::format("{}, {}, {}", sample.shape, name_of(kDtypes, sample.key.format.dtype),
                     sample.routing);
}

using FastestBySize = std::map<double, Seconds>;

std::map<std::string, FastestBySize> fastest_layers(const std::vector<KernelSample>& samples,
                                                    std::string_view gpu, bool own) {
  std::map<std::string, FastestBySize> layers;
  for (const KernelSample& sample : samples) {
    if (sample.gpu != gpu || sample.routing.empty() || (sample.backend == kOwnBackend) != own)
      continue;
    Seconds& best = layers[layer_title(sample)].try_emplace(sample.size, sample.time).first->second;
    best = std::min(best, sample.time);
  }
  return layers;
}

PublishedComparison compare_layer(const std::string& name, const FastestBySize& own,
                                  const FastestBySize& published) {
  PublishedComparison comparison{name};
  std::vector<double> ratios;
  for (const auto& [tokens, time] : own) {
    if (!published.contains(tokens)) continue;
    ratios.push_back(time / published.at(tokens));
    if (ratios.back() <= comparison.worst_ratio) continue;
    comparison.worst_ratio = ratios.back();
    comparison.worst_tokens = static_cast<int>(tokens);
  }
  comparison.points = static_cast<int>(ratios.size());
  comparison.median_ratio = quantile(ratios, 0.5);
  return comparison;
}

}  // namespace

std::vector<PublishedComparison> compare_with_published(const std::vector<KernelSample>& samples,
                                                        std::string_view gpu) {
  auto published = fastest_layers(samples, gpu, false);
  if (published.empty()) return {};
  std::vector<PublishedComparison> comparisons;
  for (const auto& [name, own] : fastest_layers(samples, gpu, true)) {
    comparisons.push_back(compare_layer(name, own, published[name]));
  }
  return comparisons;
}

}  // namespace moesim
