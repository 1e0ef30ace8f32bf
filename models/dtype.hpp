// Number formats of weights and KV caches, and their sizes.
#pragma once

#include <array>

#include "core/fields.hpp"
#include "core/units.hpp"

namespace moesim {

enum class Dtype { kBf16, kFp16, kFp8, kMxfp4, kNvfp4, kInt4 };

inline constexpr std::array<Choice<Dtype>, 6> kDtypes{{
    {"bf16", "16 bits", Dtype::kBf16},
    {"fp16", "16 bits", Dtype::kFp16},
    {"fp8", "8 bits", Dtype::kFp8},
    {"mxfp4", "4 bits and an 8-bit scale for every 32", Dtype::kMxfp4},
    {"nvfp4", "4 bits and an 8-bit scale for every 16", Dtype::kNvfp4},
    {"int4", "4 bits and a 16-bit scale for every 32", Dtype::kInt4},
}};

// Those that a KV cache can have.
inline constexpr std::array<Choice<Dtype>, 3> kKvDtypes{{
    {"bf16", "16 bits", Dtype::kBf16},
    {"fp16", "16 bits", Dtype::kFp16},
    {"fp8", "8 bits", Dtype::kFp8},
}};

// One value with its share of the scales.
constexpr Bytes bytes_of(Dtype dtype) {
  switch (dtype) {
    case Dtype::kFp8:
      return Bytes{1};
    case Dtype::kMxfp4:
      return Bytes{0.5 + 1.0 / 32};
    case Dtype::kNvfp4:
      return Bytes{0.5 + 1.0 / 16};
    case Dtype::kInt4:
      return Bytes{0.5 + 2.0 / 32};
    default:
      return Bytes{2};
  }
}

// How a weight matrix is stored, which decides the kernel that multiplies by it.
struct WeightFormat {
  Dtype dtype = Dtype::kBf16;
  bool block_scaled = false;  // FP8 with a scale for each 128 x 128 block, not each tensor or row

  friend bool operator==(WeightFormat, WeightFormat) = default;
};

}  // namespace moesim
