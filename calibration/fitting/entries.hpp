#pragma once

#include <vector>

#include "calibration/fitting/held_out.hpp"

namespace moesim {

template <class Fit>
struct FittedEntry {
  Fit fit;
  TimingSolution solution;
};

// The samples of each call share one key.
FittedEntry<KernelFit> fit_entry(const std::vector<const KernelSample*>& samples, const Gpu& gpu);
// `cluster` gives the links of the nodes that were measured; its size is taken from each sample.
FittedEntry<CollectiveFit> fit_entry(const std::vector<const CollectiveSample*>& samples,
                                     const Cluster& cluster);

namespace detail {

// The kernels that the samples include are timed by `profile`.
FittedEntry<KernelFit> fit_entry_in(const Profile& profile,
                                    const std::vector<const KernelSample*>& samples,
                                    const Gpu& gpu);

}  // namespace detail
}  // namespace moesim
