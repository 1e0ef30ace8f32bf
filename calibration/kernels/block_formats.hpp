// The numbers of block-scaled GEMMs, on the host.
#pragma once

#include <string>
#include <vector>

#include "calibration/kernels/portable/products.hpp"

namespace moesim::kernels {

// As profiles name it. Both kinds of FP8 block stand for "fp8_block".
std::string name_of(BlockFormat format);

// Enough copies of `scale`, a power of two, for a matrix of that many values in any layout.
std::vector<char> equal_scales(BlockFormat format, float scale, int rows, int columns);
// `bytes` has at least 4.
float first_scale(BlockFormat format, const char* bytes);

// The values in `count` bytes of an operand, without their scale.
std::vector<float> block_values(BlockFormat format, const char* bytes, int count);

}  // namespace moesim::kernels
