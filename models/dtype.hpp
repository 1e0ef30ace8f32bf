// Number formats of weights and KV caches, and their sizes.
#pragma once

#include <array>

#include "core/fields.hpp"
#include "core/units.hpp"

namespace moesim {

enum class Dtype { kBf16, kFp16, kFp8, kMxfp4, kNvfp4, kInt4, kInt8 };

inline constexpr std::array<Choice<Dtype>, 7> kDtypes{{
    {"bf16", "16 bits", Dtype::kBf16},
    {"fp16", "16 bits", Dtype::kFp16},
    {"fp8", "8 bits", Dtype::kFp8},
    {"mxfp4", "4 bits and an 8-bit scale for every 32", Dtype::kMxfp4},
    {"nvfp4", "4 bits and an 8-bit scale for every 16", Dtype::kNvfp4},
    {"int4", "4 bits and a 16-bit scale for every 32", Dtype::kInt4},
    {"int8", "8-bit integers and a scale for each row", Dtype::kInt8},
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
    case Dtype::kInt8:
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
  // Weights that share a scale, of 16 bits for integers and 8 for FP8 (MXFP8). 0: as the dtype
  // says. kWholeRow: one for each row.
  int group_size = 0;
  // Of the inputs that the kernel multiplies: 16, 8 or 4. 0: usual_activation_bits(dtype).
  int activation_bits = 0;
  int zero_point_bits = 0;  // stored beside each group's scale

  static constexpr int kWholeRow = -1;

  friend bool operator==(WeightFormat, WeightFormat) = default;
};

// So fp8 is w8a8, nvfp4 is w4a4, mxfp4 and int4 are w4a16, and int8 is w8a16.
constexpr int usual_activation_bits(Dtype dtype) {
  if (dtype == Dtype::kFp8) return 8;
  return dtype == Dtype::kNvfp4 ? 4 : 16;
}

constexpr int activation_bits(WeightFormat format) {
  return format.activation_bits > 0 ? format.activation_bits : usual_activation_bits(format.dtype);
}

constexpr int weight_bits(Dtype dtype) {
  if (bytes_of(dtype) < Bytes{1}) return 4;
  return bytes_of(dtype) < Bytes{2} ? 8 : 16;
}

// One weight with its share of the scales and zero points. Those of a whole row are left out.
constexpr Bytes bytes_per_weight(WeightFormat format) {
  constexpr int kUsualInt4Group = 32;
  const int group =
      format.group_size == 0 && format.dtype == Dtype::kInt4 ? kUsualInt4Group : format.group_size;
  if (group == 0) return bytes_of(format.dtype);
  const double group_bits = (format.dtype == Dtype::kFp8 ? 8 : 16) + format.zero_point_bits;
  return Bytes{(weight_bits(format.dtype) + (group > 0 ? group_bits / group : 0)) / 8};
}

}  // namespace moesim
