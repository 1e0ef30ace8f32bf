#include "calibration/kernels/cuda/blas.hpp"

#include <fmt/core.h>

#include <bit>

namespace moesim::kernels {
namespace {

constexpr std::uint64_t kBlasWorkspaceBytes = 32 << 20;  // what cuBLAS advises for Hopper

std::string blas_file() { return fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR); }

const OptionalLibrary& blas_library() {
  static const OptionalLibrary library(blas_file());
  return library;
}

template <class Function>
Function* blas_function(const char* name) {
  Function* function = blas_library().find<Function>(name);
  if (function == nullptr)
    throw CannotMeasure(fmt::format("cuBLASLt ({}) is not on LD_LIBRARY_PATH", blas_file()));
  return function;
}

// The library's function, with the type that its header gives it.
#define MOESIM_BLAS(name) blas_function<decltype(name)>(#name)

void check_blas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw CannotMeasure(
      fmt::format("cuBLASLt says: {}", MOESIM_BLAS(cublasLtGetStatusString)(status)));
}

// A row-major matrix is its transpose in cuBLAS's column-major terms.
Owned<cublasLtMatrixLayout_t> layout_of(const Tensor& tensor, bool four_bits = false) {
  constexpr std::array kTypes{CUDA_R_16BF, CUDA_R_8F_E4M3, CUDA_R_32F};
  cudaDataType type = kTypes[static_cast<int>(tensor.format)];
#if CUDART_VERSION >= 12090
  if (four_bits) type = CUDA_R_4F_E2M1;
#endif
  const int columns = (four_bits ? 2 : 1) * tensor.columns;
  cublasLtMatrixLayout_t layout = nullptr;
  check_blas(MOESIM_BLAS(cublasLtMatrixLayoutCreate)(&layout, type, columns, tensor.rows, columns));
  return {layout, MOESIM_BLAS(cublasLtMatrixLayoutDestroy)};
}

template <class Value>
void set_attribute(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t name,
                   Value value) {
  check_blas(MOESIM_BLAS(cublasLtMatmulDescSetAttribute)(operation, name, &value, sizeof(Value)));
}

// The weights are cuBLAS's A, and the input its B.
void set_scales([[maybe_unused]] cublasLtMatmulDesc_t operation,
                [[maybe_unused]] const BlockGemm& gemm) {
#if CUDART_VERSION >= 12090
  std::int32_t of_input = CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F;
  std::int32_t of_weights = CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F;
  if (gemm.format == BlockFormat::kFp8By32)
    of_input = of_weights = CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0;
  if (gemm.format == BlockFormat::kFp4By16)
    of_input = of_weights = CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3;
  set_attribute(operation, CUBLASLT_MATMUL_DESC_A_SCALE_MODE, of_weights);
  set_attribute(operation, CUBLASLT_MATMUL_DESC_B_SCALE_MODE, of_input);
  set_attribute(operation, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, gemm.weight_scales);
  set_attribute(operation, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, gemm.input_scales);
#else
  throw CannotMeasure("block scales need a build with CUDA 12.9 or later");
#endif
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

std::size_t blas_version() {
  auto* const version = blas_library().find<decltype(cublasLtGetVersion)>("cublasLtGetVersion");
  return version == nullptr ? 0 : version();
}

Blas::Blas() : workspace_(allocate_on_gpu(kBlasWorkspaceBytes)) {
  cublasLtHandle_t handle = nullptr;
  check_blas(MOESIM_BLAS(cublasLtCreate)(&handle));
  handle_.reset(handle, MOESIM_BLAS(cublasLtDestroy));
}

// output^T = weights * input^T is the "TN" form that FP8 needs, with the tokens as n, which may be
// any number. Scales that are not set are 1.
Blas::Plan Blas::make_plan(const Gemm& gemm, const BlockGemm* blocks,
                           std::uint32_t alignment) const {
  const bool four_bits = blocks != nullptr && blocks->format == BlockFormat::kFp4By16;
  cublasLtMatmulDesc_t operation = nullptr;
  check_blas(MOESIM_BLAS(cublasLtMatmulDescCreate)(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  Plan plan{{operation, MOESIM_BLAS(cublasLtMatmulDescDestroy)},
            layout_of(gemm.weights, four_bits),
            layout_of(gemm.input, four_bits),
            layout_of(gemm.output)};
  set_attribute(operation, CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  if (blocks != nullptr) set_scales(operation, *blocks);

  cublasLtMatmulPreference_t preference = nullptr;
  check_blas(MOESIM_BLAS(cublasLtMatmulPreferenceCreate)(&preference));
  const Owned<cublasLtMatmulPreference_t> owner(preference,
                                                MOESIM_BLAS(cublasLtMatmulPreferenceDestroy));
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
    check_blas(
        MOESIM_BLAS(cublasLtMatmulPreferenceSetAttribute)(preference, name, &value, sizeof(value)));
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kBlasWorkspaceBytes);
  for (const auto name :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    prefer(name, alignment);
  }
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  check_blas(MOESIM_BLAS(cublasLtMatmulAlgoGetHeuristic)(
      handle_.get(), operation, plan.weights.get(), plan.input.get(), plan.output.get(),
      plan.output.get(), preference, 1, &best, &found));
  if (found == 0) throw CannotMeasure("cuBLASLt has no kernel for its shape");
  plan.algorithm = best.algo;
  return plan;
}

void Blas::multiply(const Gemm& gemm, cudaStream_t stream) { multiply(gemm, nullptr, stream); }

void Blas::multiply(const BlockGemm& gemm, cudaStream_t stream) {
  multiply({gemm.input, gemm.weights, gemm.output, gemm.scale}, &gemm, stream);
}

// Plans are for 256 or 16 bytes where they can be, so that the copies of the weights share one.
void Blas::multiply(const Gemm& gemm, const BlockGemm* blocks, cudaStream_t stream) {
  const std::uint32_t exact = alignment_of(gemm);
  const std::uint32_t alignment = exact == 256 ? exact : std::min(exact, 16U);
  const std::array key{gemm.output.rows,
                       gemm.output.columns,
                       gemm.input.columns,
                       static_cast<int>(gemm.input.format),
                       static_cast<int>(gemm.output.format),
                       static_cast<int>(alignment),
                       blocks == nullptr ? -1 : static_cast<int>(blocks->format)};
  auto known = plans_.find(key);
  if (known == plans_.end()) known = plans_.emplace(key, make_plan(gemm, blocks, alignment)).first;
  const Plan& plan = known->second;
  if (blocks != nullptr) set_scales(plan.operation.get(), *blocks);  // they move between workspaces
  const float zero = 0;
  check_blas(MOESIM_BLAS(cublasLtMatmul)(
      handle_.get(), plan.operation.get(), &gemm.scale, gemm.weights.data, plan.weights.get(),
      gemm.input.data, plan.input.get(), &zero, gemm.output.data, plan.output.get(),
      gemm.output.data, plan.output.get(), &plan.algorithm, workspace_.get(), kBlasWorkspaceBytes,
      stream));
}

}  // namespace moesim::kernels
