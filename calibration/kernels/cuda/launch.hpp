#pragma once

#include <cuda_runtime_api.h>

#include "calibration/kernels/kernel.hpp"

namespace moesim::kernels {

// Queues any kernel but a Copy or a Gemm. Gives cudaErrorNotSupported for a shape that it lacks.
cudaError_t launch(const Kernel& kernel, cudaStream_t stream);

}  // namespace moesim::kernels
