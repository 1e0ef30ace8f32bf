#include "calibration/kernels/cuda/nvml.hpp"

#include <array>

namespace moesim::kernels {

// Not every toolkit has nvml.h, so the signatures are spelt out. Each gives 0 for success.

// NVML numbers the GPUs differently from CUDA; the PCI address is common to both.
Nvml::Nvml() {
  auto* const start = library_.find<int()>("nvmlInit_v2");
  auto* const find = library_.find<int(const char*, void**)>("nvmlDeviceGetHandleByPciBusId_v2");
  std::array<char, 32> address{};
  check(cudaDeviceGetPCIBusId(address.data(), address.size(), 0), "reading the GPU's address");
  if (start == nullptr || find == nullptr || start() != 0 || find(address.data(), &gpu_) != 0)
    gpu_ = nullptr;
}

std::optional<double> Nvml::watts() const {
  auto* const power = library_.find<int(void*, unsigned*)>("nvmlDeviceGetPowerUsage");
  unsigned milliwatts = 0;
  if (gpu_ == nullptr || power == nullptr || power(gpu_, &milliwatts) != 0) return {};
  return milliwatts / 1000.0;
}

std::string Nvml::driver_version() const {
  auto* const version = library_.find<int(char*, unsigned)>("nvmlSystemGetDriverVersion");
  std::array<char, 96> text{};
  if (gpu_ == nullptr || version == nullptr || version(text.data(), text.size()) != 0) return {};
  return text.data();
}

}  // namespace moesim::kernels
