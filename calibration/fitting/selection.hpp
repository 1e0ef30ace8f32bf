#pragma once

#include "calibration/fitting/fit.hpp"

namespace moesim {

// The hardware and software that a profile is fitted for.
struct FitTarget {
  Cluster cluster;
  bool own_device = false;  // described by its device report, not by the catalog
  std::string gpu;          // as the samples name it
  std::string twin;
  std::string engine;
  std::string backend;
  bool scales_node = false;           // a node was measured, and its GPU has a built-in profile
  bool keeps_engine_kernels = false;  // in place of those of moesim-calibrate
  bool all_links_of_node = false;     // tables of collectives are the user's own too

  // Whether it was timed on the user's node, and not published.
  bool is_of_node(const KernelSample& sample) const;
  bool is_of_node(const CollectiveSample& sample) const;

  // Of two backends that timed one kernel, the higher is fitted. Empty: not to be fitted.
  std::vector<int> preference(const KernelSample& sample) const;
  std::vector<int> preference(const CollectiveSample& sample) const;

 private:
  std::vector<int> backend_preference(std::string_view name, bool any_engine) const;
};

FitTarget choose_target(const Measurements& measurements, const FitRequest& request,
                        const std::optional<Profile>& base, Warnings& warnings);

}  // namespace moesim
