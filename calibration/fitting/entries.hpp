#pragma once

#include <vector>

#include "calibration/fitting/held_out.hpp"
#include "hardware/link_loads.hpp"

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

// What each sample puts on the links of `cluster`, and the size that collective_time() takes with
// it.
std::vector<std::pair<LinkLoad, Bytes>> link_loads_of(
    const std::vector<const CollectiveSample*>& samples, const Cluster& cluster);

// The kernels that the samples include are timed by `profile`.
FittedEntry<KernelFit> fit_entry_in(const Profile& profile,
                                    const std::vector<const KernelSample*>& samples,
                                    const Gpu& gpu);

}  // namespace detail
}  // namespace moesim
