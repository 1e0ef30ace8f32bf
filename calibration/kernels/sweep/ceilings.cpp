#include <algorithm>

#include "calibration/kernels/sweep/points.hpp"

namespace moesim::kernels {
namespace {

constexpr int kCopyColumns = 4096;

// Rows of BF16 that come to `size`, or to a sixteenth of the memory if that is less.
int rows_to_copy(const DeviceInfo& device, Bytes size) {
  return static_cast<int>(std::min(size, device.memory / 16).value / (2 * kCopyColumns));
}

void measure_copies(Device& device, Recorder& recorder) {
  Workspace space(device, 1);
  const int rows = rows_to_copy(device.info(), mebibytes(device.info().gpu ? 1024 : 64));
  const Copy copy{space.random(Format::kBf16, rows, kCopyColumns),
                  space.tensor(Format::kBf16, rows, kCopyColumns)};
  const Seconds time = check_and_time(device, stage("copy", copy)).median;
  recorder.ceilings().copy = Bandwidth{2 * copy.input.bytes() / time.count()};
  recorder.add_figure("copy_gb_per_s", recorder.ceilings().copy / gb_per_s(1), "GB/s");
  if (!device.info().gpu) return;

  Tensor host = copy.input.slice(0, rows_to_copy(device.info(), mebibytes(256)));
  const Memory pinned = device.allocate_pinned(host.bytes());
  host.data = static_cast<char*>(pinned.get());
  device.transfer(host.data, copy.input.data, host.bytes());
  const Timing upload =
      check_and_time(device, stage("upload", Copy{host, copy.output.slice(0, host.rows)}));
  recorder.add_figure("host_to_device_gb_per_s", in_gb(Bytes(host.bytes())) / upload.median.count(),
                      "GB/s");
}

void measure_peak(Device& device, Recorder& recorder, Format format) {
  constexpr Seconds kPowerSettles{2};  // NVML averages over a second
  const int size = device.info().gpu ? 8192 : 768;
  Workspace space(device, 1);
  const Gemm gemm{space.random(format, size, size), space.random(format, size, size),
                  space.tensor(Format::kBf16, size, size), scale_for(size)};
  const Seconds time = check_and_time(device, stage("gemm", gemm)).median;
  const FlopRate peak{2 * std::pow(size, 3) / time.count()};
  recorder.ceilings().peak[format] = peak;
  recorder.add_figure(fmt::format("peak_{}_tflops", name_of(format)), peak / tflops(1), "TFLOP/s");
  if (format != Format::kBf16 || !device.watts()) return;
  device.time({gemm}, static_cast<int>(kPowerSettles / time) + 1, Launch::kGraph);
  if (const auto watts = device.watts()) recorder.add_figure("busy_w", *watts, "W");
}

void measure_launch(Device& device, Recorder& recorder, Launch launch) {
  constexpr int kLaunches = 500;
  const Timing timing =
      summarise(device.time(Kernels(kLaunches, Nothing{}), 15, launch), kLaunches);
  recorder.add_figure(launch == Launch::kGraph ? "graph_launch_us" : "eager_launch_us",
                      in_us(timing.median), "us");
}

}  // namespace

void measure_device(Device& device, Recorder& recorder, const std::vector<Format>& formats) {
  const DeviceInfo& info = device.info();
  recorder.add_figure("format", "1");
  recorder.add_figure("gpu", info.name);
  for (const auto& [name, version] : info.versions) recorder.add_figure(name, version);
  recorder.add_figure("memory_gb", in_gb(info.memory), "GB");
  recorder.add_figure("l2_mib", info.l2_cache / mebibytes(1), "MiB");
  if (const auto watts = device.watts()) {
    recorder.add_figure("idle_w", *watts, "W");
  } else if (info.gpu) {
    recorder.note("Not measured: power, as NVML does not report it.");
  }
  recorder.attempt("copies", [&] { measure_copies(device, recorder); });
  recorder.attempt("the bf16 peak", [&] { measure_peak(device, recorder, Format::kBf16); });
  if (formats.back() == Format::kFp8) {
    recorder.attempt("the fp8 peak", [&] { measure_peak(device, recorder, Format::kFp8); });
  }
  if (!info.gpu) return;
  for (const Launch launch : {Launch::kGraph, Launch::kEager})
    measure_launch(device, recorder, launch);
}

void measure_links(Device& device, Recorder& recorder) {
  device.measure_links([&](const LinkTrial& trial) {
    const std::string title =
        fmt::format("{} of {} bytes on {} GPUs", trial.operation, trial.bytes, trial.gpus);
    recorder.attempt(title, [&] {
      if (trial.times.empty()) throw CheckFailed("it delivered the wrong values");
      recorder.add({"collectives",
                    title,
                    {{"op", trial.operation},
                     {"gpus", trial.gpus},
                     {"nodes", 1},
                     {"network", trial.network},
                     {"bytes", trial.bytes}},
                    summarise(trial.times)});
    });
  });
}

}  // namespace moesim::kernels
