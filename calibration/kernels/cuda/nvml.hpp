#pragma once

#include "calibration/kernels/cuda/runtime.hpp"

namespace moesim::kernels {

// The driver's management library, for the current GPU. Each answer is empty where it has none.
class Nvml {
 public:
  Nvml();

  std::optional<double> watts() const;
  std::string driver_version() const;
  std::string slowdown() const;

 private:
  OptionalLibrary library_{"libnvidia-ml.so.1"};
  void* gpu_ = nullptr;
};

}  // namespace moesim::kernels
