#pragma once

#include "calibration/kernels/device.hpp"

namespace moesim::kernels {

// Like matrices to take in turn, so that none is still in L2 when its turn comes again.
struct Rotation {
  Tensor first;
  int copies = 1;

  Tensor operator[](int turn) const {
    Tensor copy = first;
    copy.data += turn % copies * first.bytes();
    return copy;
  }
};

// How many copies it takes to outlast L2 when each turn reads `touched`.
int copies_past_cache(const DeviceInfo& device, Bytes touched);

// The device memory of one measurement.
class Workspace {
 public:
  Workspace(Device& device, std::uint64_t seed) : device_(device), seed_(seed) {}

  Device& device() const { return device_; }
  std::uint64_t fresh_seed() { return random_bits(seed_, draws_++); }

  template <class T>
  T* array(std::size_t count) {
    return static_cast<T*>(held_.emplace_back(device_.allocate(count * sizeof(T))).get());
  }
  template <class T>
  T* upload(const std::vector<T>& values) {
    T* memory = array<T>(values.size());
    device_.transfer(memory, values.data(), values.size() * sizeof(T));
    return memory;
  }

  Tensor tensor(Format format, int rows, int columns);
  Tensor random(Format format, int rows, int columns);
  // `touched` is what the device reads between two turns; by default, one matrix.
  Rotation rotation(Format format, int rows, int columns, Bytes touched = {});

 private:
  void fill(const Tensor& tensor);

  Device& device_;
  std::uint64_t seed_;
  std::uint64_t draws_ = 0;
  std::vector<Memory> held_;
};

template <class T>
std::vector<T> fetch(Device& device, const T* memory, std::size_t count) {
  std::vector<T> values(count);
  device.transfer(values.data(), memory, count * sizeof(T));
  return values;
}

std::vector<double> fetch_row(Device& device, const Tensor& tensor, int row);

}  // namespace moesim::kernels
