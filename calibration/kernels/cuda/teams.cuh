#pragma once

#include "calibration/kernels/portable/team.hpp"

namespace moesim::kernels {

// The GPU's counterparts of Solo.

struct WarpTeam {
  __device__ int rank() const { return threadIdx.x % kWarp; }
  __device__ int size() const { return kWarp; }

  template <class T>
  __device__ T sum(T value) const {
    for (int lanes = 1; lanes < kWarp; lanes *= 2) value += __shfl_xor_sync(~0U, value, lanes);
    return value;
  }
  template <class T>
  __device__ T max(T value) const {
    for (int lanes = 1; lanes < kWarp; lanes *= 2) {
      const T other = __shfl_xor_sync(~0U, value, lanes);
      if (other > value) value = other;
    }
    return value;
  }
  __device__ int before(int value) const {
    int through = value;
    for (int lanes = 1; lanes < kWarp; lanes *= 2) {
      const int lower = __shfl_up_sync(~0U, through, lanes);
      if (rank() >= lanes) through += lower;
    }
    return through - value;
  }
};

template <int kSize>
struct BlockTeam {
  static constexpr int kWarps = kSize / kWarp;

  __device__ int rank() const { return threadIdx.x; }
  __device__ int size() const { return kSize; }

  template <class T>
  __device__ T sum(T value) const {
    const T share = from_warps(WarpTeam{}.sum(value));
    return WarpTeam{}.sum(WarpTeam{}.rank() < kWarps ? share : T{});
  }
  template <class T>
  __device__ T max(T value) const {
    return WarpTeam{}.max(from_warps(WarpTeam{}.max(value)));
  }
  __device__ int before(int value) const {
    const int share = from_warps(WarpTeam{}.sum(value));
    return WarpTeam{}.sum(WarpTeam{}.rank() < rank() / kWarp ? share : 0) +
           WarpTeam{}.before(value);
  }

 private:
  // Lane i of every warp gets the value of warp i, modulo their number.
  template <class T>
  __device__ T from_warps(T value) const {
    __shared__ T board[kWarps];
    if (rank() % kWarp == 0) board[rank() / kWarp] = value;
    __syncthreads();
    value = board[rank() % kWarp % kWarps];
    __syncthreads();
    return value;
  }
};

}  // namespace moesim::kernels
