#pragma once

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "calibration/kernels/device.hpp"

namespace moesim::kernels {

// Throws CannotMeasure if the sweep can go on, and otherwise std::runtime_error.
void check(cudaError_t status, std::string_view what);

// Destroys a handle of CUDA or of one of its libraries.
template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

// On the current GPU.
Memory allocate_on_gpu(std::size_t bytes);
Owned<cudaStream_t> make_stream();
Owned<cudaEvent_t> make_event();

// Waits for `end`.
Seconds time_between(const Owned<cudaEvent_t>& start, const Owned<cudaEvent_t>& end);

// Captures what `queue` puts on the stream, from the calling thread.
Owned<cudaGraphExec_t> capture_graph(cudaStream_t stream, const std::function<void()>& queue);

// A library that a node may lack. It stays loaded.
class OptionalLibrary {
 public:
  // From the system's library path, or else from the toolkit that this was built with.
  explicit OptionalLibrary(const std::string& file);

  // Null if the library or the function is missing.
  template <class Function>
  Function* find(const char* name) const {
    return handle_ == nullptr ? nullptr : reinterpret_cast<Function*>(dlsym(handle_, name));
  }

 private:
  void* handle_;
};

}  // namespace moesim::kernels
