#include "calibration/kernels/sweep/full_load.hpp"

#include <algorithm>
#include <future>

namespace moesim::kernels {
namespace {

int large_side(const DeviceInfo& device) { return device.gpu ? 8192 : 768; }

struct GpuFigures {
  Bandwidth copy;
  HeldLoad held;
};

GpuFigures load_gpu(Device& device, Seconds length) {
  Workspace space(device, 1);
  const HeldLoad held = hold_load(device, large_gemm(space, Format::kBf16), length);
  return {copy_rate(device, large_copy(space, mebibytes(device.info().gpu ? 1024 : 64))), held};
}

}  // namespace

Copy large_copy(Workspace& space, Bytes size) {
  constexpr int kColumns = 4096;
  const auto rows =
      static_cast<int>(std::min(size, space.device().info().memory / 16).value / (2 * kColumns));
  return {space.random(Format::kBf16, rows, kColumns), space.tensor(Format::kBf16, rows, kColumns)};
}

Bandwidth copy_rate(Device& device, const Copy& copy) {
  return Bandwidth{2 * copy.input.bytes() /
                   check_and_time(device, stage("copy", copy)).median.count()};
}

LargeGemm large_gemm(Workspace& space, Format format) {
  const int side = large_side(space.device().info());
  return {stage("gemm", Gemm{space.random(format, side, side), space.random(format, side, side),
                             space.tensor(Format::kBf16, side, side), scale_for(side)}),
          Flops{2 * std::pow(side, 3)}};
}

LargeGemm large_gemm(Workspace& space, BlockFormat format) {
  const int side = large_side(space.device().info());
  const Tensor weights = space.random(Format::kFp8, side, row_bytes(format, side));
  return {stage("gemm", make_block_gemm(space, format, {side, side}, side, weights)),
          Flops{2 * std::pow(side, 3)}};
}

// The driver says why a clock is low only while it is, so another thread asks meanwhile.
HeldLoad hold_load(Device& device, const LargeGemm& gemm, Seconds length) {
  constexpr int kRounds = 40;
  constexpr auto kBetweenReadings = std::chrono::milliseconds(100);
  const Seconds once = check_and_time(device, gemm.stage).median;
  const int turns = static_cast<int>(std::ceil(length / kRounds / once));
  HeldLoad held;
  std::promise<void> done;
  std::future<void> watcher = std::async(std::launch::async, [&, over = done.get_future()] {
    do {
      if (std::string reason = device.slowdown(); !reason.empty())
        held.slowdown = std::move(reason);
      held.watts = device.watts();
    } while (over.wait_for(kBetweenReadings) == std::future_status::timeout);
  });
  std::vector<Seconds> times;
  {
    const std::promise<void> until_here = std::move(done);  // also if the timing throws
    times = device.time(Kernels(turns, gemm.stage.kernels.front()), kRounds, Launch::kGraph);
  }
  watcher.get();
  times.erase(times.begin(), times.end() - kRounds / 4);
  held.rate = FlopRate{gemm.flops.value / summarise(times, turns).median.count()};
  return held;
}

void measure_each_gpu(Device& device, Recorder& recorder, Seconds length) {
  std::vector<std::future<GpuFigures>> peers;
  for (int gpu = 1; gpu < device.info().gpus; ++gpu)
    peers.push_back(std::async(std::launch::async, [&device, gpu, length] {
      return load_gpu(*device.open_peer(gpu), length);
    }));
  for (int gpu = 0; gpu < device.info().gpus; ++gpu) {
    recorder.attempt(fmt::format("a held load on GPU {}", gpu), [&] {
      const auto [copy, held] = gpu == 0 ? load_gpu(device, length) : peers[gpu - 1].get();
      const std::string prefix = fmt::format("gpu{}.", gpu);
      if (gpu == 0) {
        recorder.add_figure("sustained_bf16_tflops", held.rate / tflops(1), "TFLOP/s");
        if (held.watts) recorder.add_figure("busy_w", *held.watts, "W");
      }
      if (!held.slowdown.empty()) recorder.add_figure(prefix + "slowdown", held.slowdown);
      if (peers.empty()) return;
      recorder.add_figure(prefix + "copy_gb_per_s", copy / gb_per_s(1), "GB/s");
      recorder.add_figure(prefix + "sustained_bf16_tflops", held.rate / tflops(1), "TFLOP/s");
      if (held.watts) recorder.add_figure(prefix + "busy_w", *held.watts, "W");
    });
  }
}

}  // namespace moesim::kernels
