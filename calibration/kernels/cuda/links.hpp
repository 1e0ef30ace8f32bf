#pragma once

#include "calibration/kernels/device.hpp"

namespace moesim::kernels {

// Peer copies, and NCCL's collectives in CUDA graphs, on 2, 4, 8... and all of the visible GPUs.
void measure_gpu_links(const LinkReport& report);

// Empty without NCCL.
std::string nccl_version();

}  // namespace moesim::kernels
