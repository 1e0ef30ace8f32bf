#include "calibration/validation/release.hpp"

#include <algorithm>

#include "sim/scenario/engine_release.hpp"

namespace moesim {

std::size_t release_of(Engine engine, std::string_view version) {
  const std::string& costs = detail::engine_release(engine, version).engine_costs;
  return std::ranges::find(kReleases, costs.empty() ? name_of(kEngines, engine) : costs,
                           &Release::name) -
         kReleases.begin();
}

CostsByRelease assumed_costs() {
  constexpr double kBareLaunchUs = 4;  // assumed: one call into the CUDA driver
  CostsByRelease costs;
  for (std::size_t i = 0; i < kReleases.size(); ++i) {
    if (kReleases[i].compiled) costs[i].eager_kernel_us = kBareLaunchUs;
  }
  return costs;
}

}  // namespace moesim
