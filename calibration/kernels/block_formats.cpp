#include "calibration/kernels/block_formats.hpp"

#include <array>

namespace moesim::kernels {
namespace {

constexpr int kExponentBias = 127;  // of UE8M0

}  // namespace

std::string name_of(BlockFormat format) {
  return format == BlockFormat::kFp4By16 ? "nvfp4" : "fp8_block";
}

// cuBLASLt pads its tables of scales to 128 rows, and to 4 scales in a row.
std::vector<char> equal_scales(BlockFormat format, float scale, int rows, int columns) {
  const int block =
      format == BlockFormat::kFp8By128 ? 128 : (format == BlockFormat::kFp8By32 ? 32 : 16);
  const std::size_t count =
      std::size_t{128} * pieces(rows, 128) * 4 * pieces(pieces(columns, block), 4);
  if (format == BlockFormat::kFp8By128) {
    std::vector<char> bytes(count * sizeof(float));
    for (std::size_t i = 0; i < count; ++i) write(&bytes[i * sizeof(float)], scale);
    return bytes;
  }
  const int code = format == BlockFormat::kFp8By32 ? kExponentBias + std::ilogb(scale)
                                                   : static_cast<int>(to_fp8(scale));
  std::vector<char> bytes(count, static_cast<char>(code));
  return bytes;
}

float first_scale(BlockFormat format, const char* bytes) {
  if (format == BlockFormat::kFp8By128) return read<float>(bytes);
  const auto code = read<std::uint8_t>(bytes);
  return format == BlockFormat::kFp8By32 ? std::ldexp(1.0F, code - kExponentBias) : from_fp8(code);
}

std::vector<float> block_values(BlockFormat format, const char* bytes, int count) {
  static constexpr std::array<float, 8> kE2m1{0, 0.5, 1, 1.5, 2, 3, 4, 6};
  std::vector<float> values;
  for (int i = 0; i < count; ++i) {
    const unsigned byte = read<std::uint8_t>(bytes + i);
    if (format != BlockFormat::kFp4By16) {
      values.push_back(from_fp8(byte));
      continue;
    }
    for (const unsigned code : {byte & 0xF, byte >> 4})
      values.push_back((code & 8) != 0 ? -kE2m1[code & 7] : kE2m1[code & 7]);
  }
  return values;
}

}  // namespace moesim::kernels
