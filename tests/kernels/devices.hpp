#pragma once

#include <gtest/gtest.h>

#include "calibration/kernels/device.hpp"

namespace moesim::kernels {

// The CPU, for a test to change one part of.
class CpuLike : public Device {
 public:
  const DeviceInfo& info() const override { return info_; }
  Memory allocate(std::size_t bytes) override { return cpu_->allocate(bytes); }
  void transfer(void* to, const void* from, std::size_t bytes) override {
    cpu_->transfer(to, from, bytes);
  }
  void poison(void* memory, std::size_t bytes) override { cpu_->poison(memory, bytes); }
  void run(const Kernel& kernel) override { cpu_->run(kernel); }
  std::vector<Seconds> time(const Kernels& kernels, int repeats, Launch launch) override {
    return cpu_->time(kernels, repeats, launch);
  }

 protected:
  std::unique_ptr<Device> cpu_ = open_cpu();
  DeviceInfo info_ = cpu_->info();
};

// Shares each job among threads, and runs the tensor-core kernels on a ModelGpu.
std::unique_ptr<Device> open_threaded();

// Runs a test on "cpu", "threaded" and "cuda".
class OnEachDevice : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  std::unique_ptr<Device> device_;
};

}  // namespace moesim::kernels
