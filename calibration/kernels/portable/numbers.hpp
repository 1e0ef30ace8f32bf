#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>

// Everything in this folder compiles both for the GPU and for the CPU.
#ifdef __CUDACC__
#define MOESIM_PORTABLE __host__ __device__ __forceinline__
#else
#define MOESIM_PORTABLE inline
#endif
#ifdef __CUDA_ARCH__
#define MOESIM_UNROLL _Pragma("unroll")
#else
#define MOESIM_UNROLL
#endif

namespace moesim::kernels {

// FP8 is E4M3 with one static scale for each tensor. The data have unit variance, so that is 1.
enum class Format { kBf16, kFp8, kFloat };

MOESIM_PORTABLE constexpr int size_of(Format format) {
  return format == Format::kFp8 ? 1 : (format == Format::kBf16 ? 2 : 4);
}

MOESIM_PORTABLE constexpr int least(int a, int b) { return a < b ? a : b; }
MOESIM_PORTABLE constexpr int pieces(int amount, int unit) { return (amount + unit - 1) / unit; }

// `from` and `to` are aligned for T, which makes each one instruction on a GPU.
template <class T>
MOESIM_PORTABLE T read(const void* from) {
#ifdef __CUDA_ARCH__
  return *static_cast<const T*>(from);
#else
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
#endif
}

template <class T>
MOESIM_PORTABLE void write(void* to, const T& value) {
#ifdef __CUDA_ARCH__
  *static_cast<T*>(to) = value;
#else
  std::memcpy(to, &value, sizeof(T));
#endif
}

MOESIM_PORTABLE std::uint32_t bits_of(float value) {
#ifdef __CUDA_ARCH__
  return __float_as_uint(value);
#else
  return read<std::uint32_t>(&value);
#endif
}

MOESIM_PORTABLE float float_of(std::uint32_t bits) {
#ifdef __CUDA_ARCH__
  return __uint_as_float(bits);
#else
  return read<float>(&bits);
#endif
}

// Both round to the nearest, ties to even, and keep a NaN a NaN.
MOESIM_PORTABLE std::uint32_t to_bf16(float value) {
  const std::uint32_t bits = bits_of(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return 0x7FFF;
  return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

MOESIM_PORTABLE std::uint32_t to_fp8(float value) {
  if ((bits_of(value) & 0x7FFFFFFF) > 0x7F800000) return 0x7F;
  const std::uint32_t sign = bits_of(value) >> 24 & 0x80;
  const float size = fabsf(value) < 448 ? fabsf(value) : 448;
  // Floats from 2^14 up are 2^-9 apart, as the subnormals of E4M3 are.
  if (size < 0x1p-6F) return sign | (bits_of(size + 0x1p14F) & 0xF);
  const std::uint32_t bits = bits_of(size);
  return sign | (((bits + 0x7FFFF + (bits >> 20 & 1)) >> 20) - ((127 - 7) << 3));
}

MOESIM_PORTABLE float from_bf16(std::uint32_t code) { return float_of(code << 16); }

MOESIM_PORTABLE float from_fp8(std::uint32_t code) {
  const std::uint32_t size = code & 0x7F;
  if (size == 0x7F) return NAN;
  const float value = size < 8 ? size * 0x1p-9F : float_of((size + ((127 - 7) << 3)) << 20);
  return (code & 0x80) != 0 ? -value : value;
}

MOESIM_PORTABLE std::uint32_t bf16_pair(float low, float high) {
#ifdef __CUDA_ARCH__
  std::uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0,%1,%2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return to_bf16(low) | to_bf16(high) << 16;
#endif
}

MOESIM_PORTABLE std::uint32_t fp8_pair(float low, float high) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  std::uint16_t pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0,%1,%2;" : "=h"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return to_fp8(low) | to_fp8(high) << 8;
#endif
}

MOESIM_PORTABLE float silu(float x) {
#ifdef __CUDA_ARCH__
  return __fdividef(x, 1 + __expf(-x));
#else
  return x / (1 + expf(-x));
#endif
}

// The SplitMix64 stream of core/random.hpp, at any place.
MOESIM_PORTABLE std::uint64_t random_bits(std::uint64_t seed, std::uint64_t index) {
  std::uint64_t x = seed + (index + 1) * 0x9e3779b97f4a7c15U;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31);
}

template <int kCount>
struct alignas(4 * kCount) Words {
  std::uint32_t word[kCount];
};

// Eight neighbouring values: 16 bytes of BF16, the widest load of a GPU thread.
struct alignas(16) Chunk {
  static constexpr int kValues = 8;
  float value[kValues];
};

// A row-major matrix in a device's memory.
struct Tensor {
  char* data = nullptr;
  Format format = Format::kBf16;
  int rows = 0;
  int columns = 0;

  MOESIM_PORTABLE int row_bytes() const { return columns * size_of(format); }
  MOESIM_PORTABLE std::size_t bytes() const { return static_cast<std::size_t>(rows) * row_bytes(); }
  MOESIM_PORTABLE int chunks() const { return columns / Chunk::kValues; }
  MOESIM_PORTABLE char* row(int index) const {
    return data + static_cast<std::size_t>(index) * row_bytes();
  }
  MOESIM_PORTABLE float* floats(int index) const { return reinterpret_cast<float*>(row(index)); }
  MOESIM_PORTABLE Tensor slice(int first, int count) const {
    return {row(first), format, count, columns};
  }

  // Of BF16 only.
  MOESIM_PORTABLE Chunk load(int index, int chunk) const {
    const auto words = read<Words<4>>(row(index) + 16 * chunk);
    Chunk out;
    MOESIM_UNROLL
    for (int i = 0; i < 4; ++i) {
      out.value[2 * i] = float_of(words.word[i] << 16);
      out.value[2 * i + 1] = float_of(words.word[i] & 0xFFFF0000);
    }
    return out;
  }

  // Of BF16 or FP8.
  MOESIM_PORTABLE void store(int index, int chunk, const Chunk& in) const {
    if (format == Format::kFp8) {
      Words<2> words{};
      MOESIM_UNROLL
      for (int i = 0; i < 8; i += 2) {
        words.word[i / 4] |= fp8_pair(in.value[i], in.value[i + 1]) << (i % 4 * 8);
      }
      write(row(index) + 8 * chunk, words);
    } else {
      Words<4> words;
      MOESIM_UNROLL
      for (int i = 0; i < 4; ++i) words.word[i] = bf16_pair(in.value[2 * i], in.value[2 * i + 1]);
      write(row(index) + 16 * chunk, words);
    }
  }
};

}  // namespace moesim::kernels
