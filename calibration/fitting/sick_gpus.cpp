#include "calibration/fitting/sick_gpus.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/statistics.hpp"

namespace moesim::detail {
namespace {

// Judgements. A healthy B200 holds 0.83 of its burst (ml-engineering).
constexpr double kLeastOfBurst = 0.75;
constexpr double kLeastOfOthers = 0.88;

double figure_in(const std::map<std::string, double>& figures, const std::string& name) {
  const auto found = figures.find(name);
  return found == figures.end() ? 0 : found->second;
}

void compare_with_others(const DeviceReport& device, int gpu, const std::string& name,
                         Warnings& faults) {
  std::vector<double> others;
  for (const auto& [other, figures] : device.of_each_gpu) {
    if (other != gpu && figure_in(figures, name) > 0) others.push_back(figure_in(figures, name));
  }
  const double own = figure_in(device.of_each_gpu.at(gpu), name);
  if (others.empty() || own >= kLeastOfOthers * quantile(others, 0.5)) return;
  faults.push_back(
      fmt::format("GPU {} is unlike the rest: its {} is {:.0f}, and theirs {:.0f}. A step waits "
                  "for its slowest GPU.",
                  gpu, name, own, quantile(others, 0.5)));
}

}  // namespace

std::optional<double> slowest_of(const DeviceReport& device, const std::string& figure) {
  std::vector<double> values{figure_in(device.figures, figure)};
  for (const auto& [gpu, figures] : device.of_each_gpu)
    values.push_back(figure_in(figures, figure));
  std::erase_if(values, [](double value) { return !(value > 0); });
  return values.empty() ? std::nullopt : std::optional(std::ranges::min(values));
}

std::optional<double> slowest_link_share(const DeviceReport& device) {
  std::vector<double> rates;
  for (const auto& [gpu, figures] : device.of_each_gpu) {
    if (const double rate = figure_in(figures, "peer_gb_per_s"); rate > 0) rates.push_back(rate);
  }
  if (rates.empty()) return {};
  const double share = std::ranges::min(rates) / quantile(rates, 0.5);
  return share < kLeastOfOthers ? std::optional(share) : std::nullopt;
}

Warnings sick_gpus(const DeviceReport& device) {
  Warnings faults;
  for (const auto& [gpu, reason] : device.slowdowns) {
    if (!reason.empty())
      faults.push_back(fmt::format("GPU {} is throttled; its driver says: {}.", gpu, reason));
  }
  const double burst = figure_in(device.figures, "peak_bf16_tflops");
  const double held = figure_in(device.figures, "sustained_bf16_tflops");
  if (held > 0 && held < kLeastOfBurst * burst) {
    faults.push_back(
        fmt::format("The GPU is throttled: under load it falls from {:.0f} to {:.0f} TFLOP/s. "
                    "Check its cooling and its power limit.",
                    burst, held));
  }
  for (const auto& [gpu, figures] : device.of_each_gpu) {
    for (const auto& [name, value] : figures) {
      if (!name.ends_with("_w")) compare_with_others(device, gpu, name, faults);
    }
  }
  return faults;
}

}  // namespace moesim::detail
