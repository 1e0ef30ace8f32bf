#include "hardware/hyper_times.hpp"

namespace moesim::detail {

// Before a block the streams are read twice, for the mixing weights and for the mixture, which is
// written. After it, they and the block's output are read, and they are written (Xie et al., "mHC:
// Manifold-Constrained Hyper-Connections", 2025). Either way that is 2 x streams + 1 hidden states.
KernelLoad hyper_load(const op::HyperConnection& site, double tokens) {
  return {.streamed = tokens * (2.0 * site.streams + 1) * site.hidden * bytes_of(Dtype::kBf16),
          .serial = static_cast<double>(site.hidden),
          .tokens = tokens};
}

HyperConnectionTimer::HyperConnectionTimer(const Gpu& gpu, const Profile& profile,
                                           const op::HyperConnection& site, Warnings& warnings)
    : site_(site),
      pre_(gpu, profile, {KernelFamily::kHyperPre}, {site.hidden, "hidden values"},
           {site.streams, "streams"}, warnings),
      post_(gpu, profile, {KernelFamily::kHyperPost}, {site.hidden, "hidden values"},
            {site.streams, "streams"}, warnings) {}

Seconds HyperConnectionTimer::operator()(double tokens) const {
  if (tokens <= 0) return {};
  const KernelLoad load = hyper_load(site_, tokens);
  return pre_(load, tokens) + post_(load, tokens);
}

}  // namespace moesim::detail
