#include "calibration/kernels/cuda/blas.hpp"

#include <fmt/core.h>

#include <bit>

namespace moesim::kernels {
namespace {

constexpr std::uint64_t kBlasWorkspaceBytes = 32 << 20;  // what cuBLAS advises for Hopper

void check_blas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw CannotMeasure(fmt::format("cuBLASLt says: {}", cublasLtGetStatusString(status)));
}

// A row-major matrix is its transpose in cuBLAS's column-major terms.
Owned<cublasLtMatrixLayout_t> layout_of(const Tensor& tensor) {
  constexpr std::array kTypes{CUDA_R_16BF, CUDA_R_8F_E4M3, CUDA_R_32F};
  cublasLtMatrixLayout_t layout = nullptr;
  check_blas(cublasLtMatrixLayoutCreate(&layout, kTypes[static_cast<int>(tensor.format)],
                                        tensor.columns, tensor.rows, tensor.columns));
  return {layout, cublasLtMatrixLayoutDestroy};
}

// The heuristic assumes 256 bytes unless told, and an expert's rows start anywhere.
std::uint32_t alignment_of(const Gemm& gemm) {
  std::uintptr_t bits = 256;
  for (const Tensor& tensor : {gemm.input, gemm.weights, gemm.output}) {
    bits |= reinterpret_cast<std::uintptr_t>(tensor.data);
  }
  return 1U << std::countr_zero(bits);
}

}  // namespace

Blas::Blas() : workspace_(allocate_on_gpu(kBlasWorkspaceBytes)) {
  cublasLtHandle_t handle = nullptr;
  check_blas(cublasLtCreate(&handle));
  handle_.reset(handle, cublasLtDestroy);
}

// output^T = weights * input^T is the "TN" form that FP8 needs, with the tokens as n, which may be
// any number. Scales that are not set are 1.
Blas::Plan Blas::make_plan(const Gemm& gemm, std::uint32_t alignment) const {
  cublasLtMatmulDesc_t operation = nullptr;
  check_blas(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  Plan plan{{operation, cublasLtMatmulDescDestroy},
            layout_of(gemm.weights),
            layout_of(gemm.input),
            layout_of(gemm.output)};
  const cublasOperation_t transposed = CUBLAS_OP_T;
  check_blas(cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA, &transposed,
                                            sizeof(transposed)));

  cublasLtMatmulPreference_t preference = nullptr;
  check_blas(cublasLtMatmulPreferenceCreate(&preference));
  const Owned<cublasLtMatmulPreference_t> owner(preference, cublasLtMatmulPreferenceDestroy);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
    check_blas(cublasLtMatmulPreferenceSetAttribute(preference, name, &value, sizeof(value)));
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kBlasWorkspaceBytes);
  for (const auto name :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    prefer(name, alignment);
  }
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  check_blas(cublasLtMatmulAlgoGetHeuristic(handle_.get(), operation, plan.weights.get(),
                                            plan.input.get(), plan.output.get(), plan.output.get(),
                                            preference, 1, &best, &found));
  if (found == 0) throw CannotMeasure("cuBLASLt has no kernel for its shape");
  plan.algorithm = best.algo;
  return plan;
}

// Plans are for 256 or 16 bytes where they can be, so that the copies of the weights share one.
void Blas::multiply(const Gemm& gemm, cudaStream_t stream) {
  const std::uint32_t exact = alignment_of(gemm);
  const std::uint32_t alignment = exact == 256 ? exact : std::min(exact, 16U);
  const std::array key{gemm.output.rows,
                       gemm.output.columns,
                       gemm.input.columns,
                       static_cast<int>(gemm.input.format),
                       static_cast<int>(gemm.output.format),
                       static_cast<int>(alignment)};
  auto known = plans_.find(key);
  if (known == plans_.end()) known = plans_.emplace(key, make_plan(gemm, alignment)).first;
  const Plan& plan = known->second;
  const float zero = 0;
  check_blas(cublasLtMatmul(handle_.get(), plan.operation.get(), &gemm.scale, gemm.weights.data,
                            plan.weights.get(), gemm.input.data, plan.input.get(), &zero,
                            gemm.output.data, plan.output.get(), gemm.output.data,
                            plan.output.get(), &plan.algorithm, workspace_.get(),
                            kBlasWorkspaceBytes, stream));
}

}  // namespace moesim::kernels
