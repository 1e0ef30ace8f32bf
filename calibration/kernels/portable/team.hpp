#pragma once

#include "calibration/kernels/portable/numbers.hpp"

namespace moesim::kernels {

// A portable kernel is jobs() independent jobs. On a GPU, kTeam threads share each: one, a warp or
// a block. On a CPU the team is always this one. Every member calls sum, max and before together.
struct Solo {
  MOESIM_PORTABLE int rank() const { return 0; }
  MOESIM_PORTABLE int size() const { return 1; }
  template <class T>
  MOESIM_PORTABLE T sum(T value) const {
    return value;
  }
  template <class T>
  MOESIM_PORTABLE T max(T value) const {
    return value;
  }
  // The sum over the members of lower rank.
  MOESIM_PORTABLE int before(int /*value*/) const { return 0; }
};

constexpr int kWarp = 32;
constexpr int kNone = -1;  // no expert, or no row

// A key that orders as the value does and, among equal values, puts the lower index first. Never 0.
MOESIM_PORTABLE std::uint64_t ranked(float value, int index) {
  const std::uint32_t bits = bits_of(value);
  const std::uint32_t order = (bits >> 31) != 0 ? ~bits : bits | 0x80000000U;
  return static_cast<std::uint64_t>(order) << 32 | ~static_cast<std::uint32_t>(index);
}

MOESIM_PORTABLE int index_of(std::uint64_t key) { return static_cast<int>(~key & 0xFFFFFFFF); }

MOESIM_PORTABLE float value_of(std::uint64_t key) {
  const auto order = static_cast<std::uint32_t>(key >> 32);
  return float_of((order >> 31) != 0 ? order & 0x7FFFFFFF : ~order);
}

}  // namespace moesim::kernels
