#include <fmt/core.h>

#include <charconv>

#include "calibration/importers/readers.hpp"

namespace moesim {
namespace {

// "gpu3.busy_w" is a figure of the fourth GPU.
std::optional<int> gpu_of_figure(std::string_view name) {
  constexpr std::string_view kPrefix = "gpu";
  const std::size_t dot = name.find('.');
  if (!name.starts_with(kPrefix) || dot == std::string_view::npos) return {};
  int gpu = 0;
  const char* end = name.data() + dot;
  return std::from_chars(name.data() + kPrefix.size(), end, gpu).ptr == end ? std::optional(gpu)
                                                                            : std::nullopt;
}

}  // namespace

void read_device_table(const Path& file, Measurements& into, Warnings& warnings) {
  static const std::map<std::string_view, double Gpu::*> of_gpu{
      {"memory_gb", &Gpu::memory_gb},
      {"copy_gb_per_s", &Gpu::memory_gb_per_s},
      {"peak_bf16_tflops", &Gpu::bf16_tflops},
      {"peak_fp8_tflops", &Gpu::fp8_tflops},
      {"peak_nvfp4_tflops", &Gpu::fp4_tflops},
      {"idle_w", &Gpu::idle_w},
      {"busy_w", &Gpu::busy_w}};
  if (into.device)
    warnings.push_back(fmt::format("{} replaces an earlier device report; fit one node at a time.",
                                   file.string()));
  DeviceReport& device = into.device.emplace();
  device.gpu.source = "Measured by moesim-calibrate";
  CsvReader table(file, {"name", "value", "unit"});
  while (table.next()) {
    const std::string_view name = table.text("name");
    const std::optional<int> gpu = gpu_of_figure(name);
    const std::string figure(gpu ? name.substr(name.find('.') + 1) : name);
    if (name == "gpu") device.gpu.name = gpu_name_of(table.text("value"));
    if (name == "format") {
      if (table.integer("value") != 1)
        table.fail("value", "is the format of a newer moesim; upgrade");
    } else if (gpu && figure == "slowdown") {
      device.slowdowns[*gpu] = table.optional_text("value");
    } else if (const auto member = of_gpu.find(name); member != of_gpu.end()) {
      device.figures[figure] = device.gpu.*member->second =
                                   table.optional_number("value", {0, 1e6}).value_or(0);
    } else if (table.optional_text("unit").empty()) {
      device.versions.push_back(fmt::format("{}: {}", name, table.optional_text("value")));
    } else if (const std::optional<double> value = parse_number(table.optional_text("value"))) {
      (gpu ? device.of_each_gpu[*gpu] : device.figures)[figure] = *value;
    }
  }
}

}  // namespace moesim
