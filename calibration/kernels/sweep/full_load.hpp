// The large copy and the large GEMM that show a device's rates, in a burst and when held.
#pragma once

#include "calibration/kernels/sweep/points.hpp"

namespace moesim::kernels {

// `size`, or a sixteenth of the memory if that is less.
Copy large_copy(Workspace& space, Bytes size);
// What a copy reads and writes.
Bandwidth copy_rate(Device& device, const Copy& copy);

struct LargeGemm {
  Stage stage;
  Flops flops;
};

LargeGemm large_gemm(Workspace& space, Format format);
LargeGemm large_gemm(Workspace& space, BlockFormat format);

struct HeldLoad {
  FlopRate rate;  // in the last quarter of the time
  std::optional<double> watts;
  std::string slowdown;
};

// Checks the GEMM, and repeats it for that long.
HeldLoad hold_load(Device& device, const LargeGemm& gemm, Seconds length);

// Loads all the node's GPUs at once, as serving does, and writes each one's figures.
void measure_each_gpu(Device& device, Recorder& recorder, Seconds length);

}  // namespace moesim::kernels
