#include <algorithm>

#include "calibration/kernels/sweep/full_load.hpp"

namespace moesim::kernels {
namespace {

void measure_copies(Device& device, Recorder& recorder) {
  Workspace space(device, 1);
  const Copy copy = large_copy(space, mebibytes(device.info().gpu ? 1024 : 64));
  recorder.ceilings().copy = copy_rate(device, copy);
  recorder.add_figure("copy_gb_per_s", recorder.ceilings().copy / gb_per_s(1), "GB/s");
  if (!device.info().gpu) return;

  Tensor host = copy.input.slice(0, copy.input.rows / 4);
  const Memory pinned = device.allocate_pinned(host.bytes());
  host.data = static_cast<char*>(pinned.get());
  device.transfer(host.data, copy.input.data, host.bytes());
  const Timing upload =
      check_and_time(device, stage("upload", Copy{host, copy.output.slice(0, host.rows)}));
  recorder.add_figure("host_to_device_gb_per_s", in_gb(Bytes(host.bytes())) / upload.median.count(),
                      "GB/s");
}

// `AnyFormat` is Format or BlockFormat.
template <class AnyFormat>
void measure_peak(Device& device, Recorder& recorder, AnyFormat format) {
  recorder.attempt(fmt::format("the {} peak", name_of(format)), [&] {
    Workspace space(device, 1);
    const LargeGemm gemm = large_gemm(space, format);
    const FlopRate peak{gemm.flops.value / check_and_time(device, gemm.stage).median.count()};
    if constexpr (std::is_same_v<AnyFormat, Format>) recorder.ceilings().peak[format] = peak;
    recorder.add_figure(fmt::format("peak_{}_tflops", name_of(format)), peak / tflops(1),
                        "TFLOP/s");
  });
}

template <class AnyFormat>
void measure_sustained(Device& device, Recorder& recorder, AnyFormat format, Seconds length) {
  recorder.attempt(fmt::format("a held {} load", name_of(format)), [&] {
    Workspace space(device, 1);
    recorder.add_figure(fmt::format("sustained_{}_tflops", name_of(format)),
                        hold_load(device, large_gemm(space, format), length).rate / tflops(1),
                        "TFLOP/s");
  });
}

void measure_launch(Device& device, Recorder& recorder, Launch launch) {
  constexpr int kLaunches = 500;
  const Timing timing =
      summarise(device.time(Kernels(kLaunches, Nothing{}), 15, launch), kLaunches);
  recorder.add_figure(launch == Launch::kGraph ? "graph_launch_us" : "eager_launch_us",
                      in_us(timing.median), "us");
}

}  // namespace

void measure_device(Device& device, Recorder& recorder, const SweepPlan& plan) {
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
  const bool fp8 = plan.formats.back() == Format::kFp8;
  measure_peak(device, recorder, Format::kBf16);
  if (fp8) measure_peak(device, recorder, Format::kFp8);
  for (const BlockFormat format : plan.block_formats) measure_peak(device, recorder, format);
  // The bursts come while the GPU is cool. The first held load leaves it hot for the others.
  if (plan.hold > Seconds{}) {
    measure_each_gpu(device, recorder, plan.hold);
    if (fp8) measure_sustained(device, recorder, Format::kFp8, plan.hold / 4);
    for (const BlockFormat format : plan.block_formats)
      measure_sustained(device, recorder, format, plan.hold / 4);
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
      if (trial.of_gpu) {
        return recorder.add_figure(
            fmt::format("gpu{}.peer_gb_per_s", *trial.of_gpu),
            in_gb(Bytes(trial.bytes)) / summarise(trial.times).median.count(), "GB/s");
      }
      recorder.add({"collectives",
                    title,
                    {{"op", trial.operation},
                     {"gpus", trial.gpus},
                     {"nodes", 1},
                     {"network", trial.network},
                     {"bytes", trial.bytes},
                     {"launch", trial.launch == Launch::kGraph ? "graph" : "eager"}},
                    summarise(trial.times)});
    });
  });
}

}  // namespace moesim::kernels
