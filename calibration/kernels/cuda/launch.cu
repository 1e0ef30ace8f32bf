#include "calibration/kernels/cuda/launch.hpp"

#include "calibration/kernels/cuda/instructions.cuh"
#include "calibration/kernels/cuda/teams.cuh"
#include "calibration/kernels/portable/attention_warp.hpp"
#include "calibration/kernels/portable/expert_block.hpp"

namespace moesim::kernels {
namespace {

template <class Call>
constexpr int kBlockThreads = Call::kTeam > kWarp ? Call::kTeam : 256;

template <class Call>
__global__ void __launch_bounds__(kBlockThreads<Call>)
    run_jobs(const __grid_constant__ Call call, unsigned jobs) {
  const unsigned job = blockIdx.x * (kBlockThreads<Call> / Call::kTeam) + threadIdx.x / Call::kTeam;
  if (job >= jobs) return;
  if constexpr (Call::kTeam == 1) {
    call(job, Solo{});
  } else if constexpr (Call::kTeam == kWarp) {
    call(job, WarpTeam{});
  } else {
    call(job, BlockTeam<Call::kTeam>{});
  }
}

template <class Block>
__global__ void __launch_bounds__(Block::kThreads) run_blocks(const __grid_constant__ Block block) {
  extern __shared__ char memory[];
  Instructions gpu(memory);
  block(blockIdx.x, gpu);
}

struct Launcher {
  cudaStream_t stream;

  template <class Call>
  cudaError_t operator()(const Call& call) const {
    constexpr int kJobsABlock = kBlockThreads<Call> / Call::kTeam;
    const std::int64_t jobs = call.jobs();
    if (jobs > INT32_MAX) return cudaErrorNotSupported;
    if (jobs == 0) return cudaSuccess;
    run_jobs<<<(jobs + kJobsABlock - 1) / kJobsABlock, kBlockThreads<Call>, 0, stream>>>(call,
                                                                                         jobs);
    return cudaGetLastError();
  }

  template <class Block>
  void start(const Block& block) const {
    constexpr int kBytes =
        Block::kSharedBytes > 0 ? Block::kSharedBytes + Instructions::kAlignment : 0;
    [[maybe_unused]] static const cudaError_t once = cudaFuncSetAttribute(
        run_blocks<Block>, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes);
    run_blocks<<<block.blocks(), Block::kThreads, kBytes, stream>>>(block);
  }

  cudaError_t operator()(const ExpertGemm& call) const {
    with_expert_block(call, [&](const auto& block) { start(block); });
    return cudaGetLastError();
  }
  cudaError_t operator()(const PagedAttention& call) const {
    const bool known = with_attention_warp(call, [&](const auto& block) { start(block); });
    return known ? cudaGetLastError() : cudaErrorNotSupported;
  }
  cudaError_t operator()(const Copy& /*call*/) const { return cudaErrorInvalidValue; }
  cudaError_t operator()(const Gemm& /*call*/) const { return cudaErrorInvalidValue; }
  cudaError_t operator()(const BlockGemm& /*call*/) const { return cudaErrorInvalidValue; }
};

}  // namespace

cudaError_t launch(const Kernel& kernel, cudaStream_t stream) {
  return std::visit(Launcher{stream}, kernel);
}

}  // namespace moesim::kernels
