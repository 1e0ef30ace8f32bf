#include "reports/purchase/colours.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace moesim::detail {

std::string colour_of(const Gpu& gpu) {
  // Those that are compared most have Okabe and Ito's, which the colour-blind can tell apart.
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 16> kOwn{{
      {"h100", "#56b4e9"},
      {"h200", "#0072b2"},
      {"b200", "#009e73"},
      {"gb200", "#e69f00"},
      {"mi355x", "#d55e00"},
      {"b300", "#cc79a7"},
      {"a100", "#b8a900"},
      {"gb300", "#332288"},
      {"mi300x", "#882255"},
      {"mi325x", "#ee6677"},
      {"h20", "#44aa99"},
      {"h800", "#117733"},
      {"h100-nvl", "#6f7bf7"},
      {"a100-pcie", "#8c6d1f"},
      {"l40s", "#aa4499"},
      {"rtx-pro-6000", "#7cb518"},
  }};
  static constexpr std::array kForOthers{"#6a3d9a", "#b15928", "#00838f", "#c2185b", "#3d5afe"};
  const auto own = std::ranges::find(kOwn, gpu.name, [](const auto& row) { return row.first; });
  if (own != kOwn.end()) return std::string(own->second);
  return kForOthers[std::accumulate(gpu.name.begin(), gpu.name.end(), 0U) % kForOthers.size()];
}

std::string neutral_colour(std::size_t index) {
  static constexpr std::array kNeutral{"#39424e", "#b9c0cb", "#7d6f5b", "#ddd2bd", "#6b7789",
                                       "#e4e7ec", "#11151b", "#ab9b80", "#939dab"};
  return kNeutral[index % kNeutral.size()];
}

}  // namespace moesim::detail
