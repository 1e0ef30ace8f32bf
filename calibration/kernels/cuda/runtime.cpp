#include "calibration/kernels/cuda/runtime.hpp"

#include <fmt/core.h>

namespace moesim::kernels {

void check(cudaError_t status, std::string_view what) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next launch would report it again
  if (status == cudaErrorMemoryAllocation)
    throw CannotMeasure("it needs more GPU memory than is free");
  if (status == cudaErrorNotSupported) throw CannotMeasure("there is no GPU kernel for its shape");
  throw std::runtime_error(fmt::format("{} failed: {}. The rows written so far are saved.", what,
                                       cudaGetErrorString(status)));
}

Memory allocate_on_gpu(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes + 1), "allocating");
  return {memory, cudaFree};
}

Owned<cudaStream_t> make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "making a stream");
  return {stream, cudaStreamDestroy};
}

Owned<cudaEvent_t> make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "making an event");
  return {event, cudaEventDestroy};
}

Owned<cudaGraphExec_t> capture_graph(cudaStream_t stream, const std::function<void()>& queue) {
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "capturing a graph");
  cudaGraph_t graph = nullptr;
  try {
    queue();
  } catch (const CannotMeasure&) {
    if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) cudaGraphDestroy(graph);
    cudaGetLastError();
    throw;
  }
  check(cudaStreamEndCapture(stream, &graph), "capturing a graph");
  const Owned<cudaGraph_t> owner(graph, cudaGraphDestroy);
  cudaGraphExec_t ready = nullptr;
  check(cudaGraphInstantiateWithFlags(&ready, graph, 0), "preparing a graph");
  return {ready, cudaGraphExecDestroy};
}

OptionalLibrary::OptionalLibrary(const std::string& file)
    : handle_(dlopen(file.c_str(), RTLD_NOW)) {
  if (handle_ == nullptr) handle_ = dlopen((MOESIM_CUDA_LIBRARIES "/" + file).c_str(), RTLD_NOW);
}

Seconds time_between(const Owned<cudaEvent_t>& start, const Owned<cudaEvent_t>& end) {
  float elapsed_ms = 0;
  check(cudaEventSynchronize(end.get()), "a timed kernel");
  check(cudaEventElapsedTime(&elapsed_ms, start.get(), end.get()), "reading an event");
  return milliseconds(elapsed_ms);
}

}  // namespace moesim::kernels
