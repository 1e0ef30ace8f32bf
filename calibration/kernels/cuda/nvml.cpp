#include "calibration/kernels/cuda/nvml.hpp"

#include <array>

namespace moesim::kernels {

// Not every toolkit has nvml.h, so the signatures are spelt out. Each gives 0 for success.

// NVML numbers the GPUs differently from CUDA; the PCI address is common to both.
Nvml::Nvml() {
  auto* const start = library_.find<int()>("nvmlInit_v2");
  auto* const find = library_.find<int(const char*, void**)>("nvmlDeviceGetHandleByPciBusId_v2");
  std::array<char, 32> address{};
  int current = 0;
  check(cudaGetDevice(&current), "asking which GPU is in use");
  check(cudaDeviceGetPCIBusId(address.data(), address.size(), current),
        "reading the GPU's address");
  if (start == nullptr || find == nullptr || start() != 0 || find(address.data(), &gpu_) != 0)
    gpu_ = nullptr;
}

std::optional<double> Nvml::watts() const {
  auto* const power = library_.find<int(void*, unsigned*)>("nvmlDeviceGetPowerUsage");
  unsigned milliwatts = 0;
  if (gpu_ == nullptr || power == nullptr || power(gpu_, &milliwatts) != 0) return {};
  return milliwatts / 1000.0;
}

// The power cap, bit 0x4, is left out: a healthy GPU reaches it under any large GEMM.
std::string Nvml::slowdown() const {
  constexpr std::array<std::pair<unsigned long long, const char*>, 4> kReasons{
      {{0x40, "hardware thermal slowdown"},
       {0x80, "power brake"},
       {0x20, "software thermal slowdown"},
       {0x8, "hardware slowdown"}}};
  auto* const ask =
      library_.find<int(void*, unsigned long long*)>("nvmlDeviceGetCurrentClocksThrottleReasons");
  unsigned long long bits = 0;
  if (gpu_ == nullptr || ask == nullptr || ask(gpu_, &bits) != 0) return {};
  for (const auto& [bit, reason] : kReasons) {
    if ((bits & bit) != 0) return reason;
  }
  return {};
}

std::string Nvml::driver_version() const {
  auto* const version = library_.find<int(char*, unsigned)>("nvmlSystemGetDriverVersion");
  std::array<char, 96> text{};
  if (gpu_ == nullptr || version == nullptr || version(text.data(), text.size()) != 0) return {};
  return text.data();
}

}  // namespace moesim::kernels
