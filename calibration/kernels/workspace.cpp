#include "calibration/kernels/workspace.hpp"

#include <algorithm>

namespace moesim::kernels {

int copies_past_cache(const DeviceInfo& device, Bytes touched) {
  constexpr double kCacheSizes = 2;  // a cache does not always evict its oldest line
  constexpr double kMostCopies = 512;
  return static_cast<int>(
      std::clamp(std::ceil(kCacheSizes * (device.l2_cache / touched)), 1.0, kMostCopies));
}

Tensor Workspace::tensor(Format format, int rows, int columns) {
  Tensor tensor{nullptr, format, rows, columns};
  tensor.data = array<char>(tensor.bytes());
  return tensor;
}

Tensor Workspace::random(Format format, int rows, int columns) {
  const Tensor values = tensor(format, rows, columns);
  fill(values);
  return values;
}

Rotation Workspace::rotation(Format format, int rows, int columns, Bytes touched) {
  Rotation rotation{{nullptr, format, rows, columns}};
  const std::size_t bytes = rotation.first.bytes();
  rotation.copies = copies_past_cache(device_.info(), touched.value > 0 ? touched : Bytes(bytes));
  rotation.first.data = array<char>(rotation.copies * bytes);
  for (int copy = 0; copy < rotation.copies; ++copy) fill(rotation[copy]);
  return rotation;
}

void Workspace::fill(const Tensor& tensor) {
  constexpr int kMostJobs = 1 << 28;
  const int step = kMostJobs / tensor.chunks();
  for (std::int64_t first = 0; first < tensor.rows; first += step) {
    const int row = static_cast<int>(first);
    device_.run(FillRandom{tensor.slice(row, least(step, tensor.rows - row)), fresh_seed()});
  }
}

std::vector<double> fetch_row(Device& device, const Tensor& tensor, int row) {
  std::vector<float> values(tensor.columns);
  widen(fetch(device, tensor.row(row), tensor.row_bytes()).data(), tensor.format, tensor.columns,
        values.data());
  return {values.begin(), values.end()};
}

}  // namespace moesim::kernels
