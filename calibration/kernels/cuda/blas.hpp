#pragma once

#include <cublasLt.h>

#include <array>
#include <map>

#include "calibration/kernels/cuda/runtime.hpp"

namespace moesim::kernels {

// GEMMs by cuBLASLt, each with the algorithm that its heuristic puts first.
class Blas {
 public:
  Blas();

  // A shape's first call must be outside a graph capture.
  void multiply(const Gemm& gemm, cudaStream_t stream);

 private:
  struct Plan {
    Owned<cublasLtMatmulDesc_t> operation;
    Owned<cublasLtMatrixLayout_t> weights, input, output;
    cublasLtMatmulAlgo_t algorithm{};
  };

  Plan make_plan(const Gemm& gemm, std::uint32_t alignment) const;

  Owned<cublasLtHandle_t> handle_;
  Memory workspace_;
  std::map<std::array<int, 6>, Plan> plans_;
};

}  // namespace moesim::kernels
