#include <fmt/core.h>

#include "calibration/kernels/cuda/blas.hpp"
#include "calibration/kernels/cuda/launch.hpp"
#include "calibration/kernels/cuda/links.hpp"
#include "calibration/kernels/cuda/nvml.hpp"
#include "calibration/kernels/portable/expert_block.hpp"

namespace moesim::kernels {
namespace {

std::string cuda_version(cudaError_t (*ask)(int*)) {
  int code = 0;
  check(ask(&code), "reading a version");
  return fmt::format("{}.{}", code / 1000, code % 1000 / 10);
}

DeviceInfo gpu_info(const cudaDeviceProp& gpu, const Nvml& nvml) {
  const bool large_tiles =
      gpu.sharedMemPerBlockOptin > ExpertBlock<Format::kBf16, 128, false>::kSharedBytes;
  const std::size_t blas = blas_version();
  DeviceInfo info{
      .name = gpu.name,
      .versions = {{"compute_capability", fmt::format("{}.{}", gpu.major, gpu.minor)},
                   {"driver", nvml.driver_version()},
                   {"cuda_driver", cuda_version(cudaDriverGetVersion)},
                   {"cuda_runtime", cuda_version(cudaRuntimeGetVersion)},
                   {"cublas", fmt::format("{}.{}.{}", blas / 10'000, blas / 100 % 100, blas % 100)},
                   {"nccl", nccl_version()}},
      .gpu = true,
      .memory = Bytes(gpu.totalGlobalMem),
      .l2_cache = Bytes(gpu.l2CacheSize),
      .processors = gpu.multiProcessorCount,
      .fp8 = gpu.major >= 9,
      .methods = {ExpertMethod::kLibrary, ExpertMethod::kMma},
      .most_tile_rows = large_tiles ? 128 : 64};
  if (gpu.major == 9) info.methods.push_back(ExpertMethod::kWgmma);
  // cuBLAS has FP8 in blocks of 128 for Hopper since 12.9, and the smaller blocks for Blackwell
  // since 12.8.
  if (gpu.major == 9 && blas >= 120'900) info.block_formats = {BlockFormat::kFp8By128};
  if (gpu.major >= 10 && blas >= 120'800)
    info.block_formats = {BlockFormat::kFp8By32, BlockFormat::kFp4By16};
  check(cudaGetDeviceCount(&info.gpus), "counting the GPUs");
  return info;
}

// All work goes, in order, through one stream of the GPU that its thread has chosen.
class CudaDevice : public Device {
 public:
  explicit CudaDevice(const cudaDeviceProp& gpu) : info_(gpu_info(gpu, nvml_)) {}

  const DeviceInfo& info() const override { return info_; }
  std::optional<double> watts() override { return nvml_.watts(); }
  std::string slowdown() override { return nvml_.slowdown(); }
  std::unique_ptr<Device> open_peer(int gpu) override {
    cudaDeviceProp properties{};
    check(cudaSetDevice(gpu), "choosing a GPU");
    check(cudaGetDeviceProperties(&properties, gpu), "asking about a GPU");
    if (properties.name != info_.name) throw CannotMeasure("it is of another type than the first");
    return std::make_unique<CudaDevice>(properties);
  }
  void measure_links(const LinkReport& report) override { measure_gpu_links(report); }

  Memory allocate(std::size_t bytes) override { return allocate_on_gpu(bytes); }
  Memory allocate_pinned(std::size_t bytes) override {
    void* memory = nullptr;
    check(cudaMallocHost(&memory, bytes), "pinning host memory");
    return {memory, cudaFreeHost};
  }

  void transfer(void* to, const void* from, std::size_t bytes) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream()), "a kernel or a copy");
    check(cudaStreamSynchronize(stream()), "a kernel or a copy");
  }
  void poison(void* memory, std::size_t bytes) override {
    check(cudaMemsetAsync(memory, 0xFF, bytes, stream()), "clearing an output");
  }

  void run(const Kernel& kernel) override {
    if (const auto* gemm = std::get_if<Gemm>(&kernel)) {
      blas().multiply(*gemm, stream());
    } else if (const auto* blocks = std::get_if<BlockGemm>(&kernel)) {
      blas().multiply(*blocks, stream());
    } else if (const auto* copy = std::get_if<Copy>(&kernel)) {
      check(cudaMemcpyAsync(copy->output.data, copy->input.data, copy->input.bytes(),
                            cudaMemcpyDefault, stream()),
            "a copy");
    } else {
      check(launch(kernel, stream()), "a launch");
    }
  }

  // The rounds are queued back to back, with an event after each, so the GPU does not wait for the
  // host between them. The first is a warm-up.
  std::vector<Seconds> time(const Kernels& kernels, int repeats, Launch how) override {
    run_all(kernels);
    const Owned<cudaGraphExec_t> graph =
        how == Launch::kGraph ? capture_graph(stream(), [&] { run_all(kernels); }) : nullptr;
    while (std::ssize(events_) <= repeats) events_.push_back(make_event());
    for (int round = 0; round <= repeats; ++round) {
      if (graph) {
        check(cudaGraphLaunch(graph.get(), stream()), "replaying a graph");
      } else {
        run_all(kernels);
      }
      check(cudaEventRecord(events_[round].get(), stream()), "recording an event");
    }
    std::vector<Seconds> times(repeats);
    for (int round = 0; round < repeats; ++round)
      times[round] = time_between(events_[round], events_[round + 1]);
    return times;
  }

 private:
  cudaStream_t stream() const { return stream_.get(); }

  Blas& blas() { return blas_ ? *blas_ : blas_.emplace(); }

  void run_all(const Kernels& kernels) {
    for (const Kernel& kernel : kernels) run(kernel);
  }

  Nvml nvml_;
  DeviceInfo info_;
  Owned<cudaStream_t> stream_ = make_stream();
  std::optional<Blas> blas_;
  std::vector<Owned<cudaEvent_t>> events_;
};

}  // namespace

std::unique_ptr<Device> open_cuda() {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0)
    throw CannotMeasure("there is no NVIDIA driver");
  cudaDeviceProp gpu{};
  if (const cudaError_t status = cudaGetDeviceProperties(&gpu, 0); status != cudaSuccess) {
    throw CannotMeasure(fmt::format("CUDA finds no GPU to use ({})", cudaGetErrorString(status)));
  }
  if (gpu.major < 8)
    throw CannotMeasure(fmt::format("the {} is older than Ampere, and has no BF16", gpu.name));
  return std::make_unique<CudaDevice>(gpu);
}

}  // namespace moesim::kernels
