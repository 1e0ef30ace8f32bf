#include "hardware/conv_times.hpp"

#include <algorithm>

namespace moesim {
namespace {

// Assumptions: the shares of the peaks that narrow convolutions and their norms reach.
constexpr double kConvFlopShare = 0.3;
constexpr double kConvBandwidthShare = 0.7;

}  // namespace

ConvTimer::ConvTimer(const Gpu& gpu, const EngineCosts& costs, const ConvWork& work,
                     Warnings& warnings) {
  const Bandwidth memory = gpu.memory_bandwidth() * kConvBandwidthShare;
  const Bytes value = bytes_of(Dtype::kBf16);
  call_ = microseconds(costs.small_kernel_us * work.kernels) + value * work.parameters / memory;
  image_ = std::max(Flops{2 * work.macs} / (gpu.peak(Dtype::kBf16) * kConvFlopShare),
                    value * work.values / memory);
  warn_once(
      warnings,
      "Convolutions are timed from their bytes and FLOPs, with a language engine's own costs; "
      "no vision result has been checked against a measurement.");
}

}  // namespace moesim
