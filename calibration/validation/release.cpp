#include "calibration/validation/release.hpp"

#include <sstream>
#include <string>

namespace moesim {

std::size_t release_of(Engine engine, std::string_view version) {
  std::istringstream text(std::string(version.substr(version.starts_with('v') ? 1 : 0)));
  std::pair<int, int> numbers;
  if (text >> numbers.first && text.get() == '.' && text >> numbers.second && numbers.first >= 0) {
    for (std::size_t i = 0; i < kReleases.size(); ++i) {
      if (kReleases[i].engine == engine && numbers < kReleases[i].before) return i;
    }
  }
  return static_cast<std::size_t>(engine);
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
