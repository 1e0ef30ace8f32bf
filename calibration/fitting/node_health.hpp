// Compares a node's measurements with those of a healthy node of its kind.
#pragma once

#include "calibration/fitting/fit.hpp"

namespace moesim::detail {

struct NodeEvidence {
  const DeviceReport* device = nullptr;
  std::vector<const KernelSample*> gemms;  // of moesim-calibrate
  std::vector<const CollectiveSample*> collectives;
};

// `cluster` has the nominal rates, and `healthy` is the built-in profile. A scale that nothing
// measures stays as it is in `before`.
NodeHealth check_node(const NodeEvidence& evidence, const Cluster& cluster, const Profile& healthy,
                      const NodeScales& before);

}  // namespace moesim::detail
