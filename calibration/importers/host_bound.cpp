// Finds published timings that were not replayed in a CUDA graph, though their table does not say.
#include <map>

#include "calibration/importers/readers.hpp"

namespace moesim::detail {

// A call that reads under 4 MB takes a few microseconds on any GPU here. In aiconfigurator's tables
// the quickest of them takes 170 us or more where a layer ran eagerly, and under 20 where not.
void drop_host_bound(Measurements& into, std::size_t first) {
  constexpr Bytes kSmall{4e6};
  constexpr Seconds kBeyondAKernel = microseconds(100);
  const auto entry_of = [](const KernelSample& sample) {
    return std::tuple{sample.gpu, sample.backend, title(sample.key)};
  };
  const auto begin = into.kernels.begin() + static_cast<std::ptrdiff_t>(first);
  std::map<decltype(entry_of(*begin)), Seconds> quickest;
  for (const KernelSample& sample : std::span(begin, into.kernels.end())) {
    if (sample.load.streamed > kSmall || sample.load.useful > Flops{1e9}) continue;
    Seconds& least = quickest.try_emplace(entry_of(sample), sample.time).first->second;
    least = std::min(least, sample.time);
  }
  const auto kept = std::remove_if(begin, into.kernels.end(), [&](const KernelSample& sample) {
    const auto found = quickest.find(entry_of(sample));
    return found != quickest.end() && found->second > kBeyondAKernel;
  });
  if (kept == into.kernels.end()) return;
  into.unused_rows["bound by the host: even the smallest calls take over 100 us"] +=
      static_cast<int>(into.kernels.end() - kept);
  into.kernels.erase(kept, into.kernels.end());
}

}  // namespace moesim::detail
