#pragma once

#include <cublasLt.h>

#include <array>
#include <map>

#include "calibration/kernels/cuda/runtime.hpp"

namespace moesim::kernels {

// 10,000 x major + 100 x minor + patch; 0 without the library.
std::size_t blas_version();

// GEMMs by cuBLASLt, each with the algorithm that its heuristic puts first. The library is loaded
// when it is first called; without it every call throws CannotMeasure.
class Blas {
 public:
  Blas();

  // A shape's first call must be outside a graph capture.
  void multiply(const Gemm& gemm, cudaStream_t stream);
  void multiply(const BlockGemm& gemm, cudaStream_t stream);

 private:
  struct Plan {
    Owned<cublasLtMatmulDesc_t> operation;
    Owned<cublasLtMatrixLayout_t> weights, input, output;
    cublasLtMatmulAlgo_t algorithm{};
  };

  // `blocks` is null for a plain product.
  Plan make_plan(const Gemm& gemm, const BlockGemm* blocks, std::uint32_t alignment) const;
  void multiply(const Gemm& gemm, const BlockGemm* blocks, cudaStream_t stream);

  Owned<cublasLtHandle_t> handle_;
  Memory workspace_;
  std::map<std::array<int, 7>, Plan> plans_;
};

}  // namespace moesim::kernels
