#include "calibration/kernels/stages/stage.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "calibration/kernels/stages/reference.hpp"
#include "core/random.hpp"

namespace moesim::kernels {

double verify(Device& device, const Stages& stages) {
  double worst = 0;
  for (const Stage& step : stages) {
    for (const Tensor& output : step.outputs) device.poison(output.data, output.bytes());
    for (const Kernel& kernel : step.kernels) device.run(kernel);
    const double error = step.error(device);
    if (!(error <= step.tolerance)) {
      throw CheckFailed(fmt::format("{} differs from the reference by {:.2g}, over the limit of {}",
                                    step.name, error, step.tolerance));
    }
    worst = std::max(worst, error);
  }
  return worst;
}

Kernels kernels_of(const Stages& stages) {
  Kernels all;
  for (const Stage& step : stages) all.insert(all.end(), step.kernels.begin(), step.kernels.end());
  return all;
}

std::vector<int> sample_of(int count, int wanted) {
  std::vector<int> sample(std::min(count, wanted));
  std::iota(sample.begin(), sample.end(), 0);
  if (count <= wanted) return sample;
  Rng rng(count);
  for (int i = 1; i < wanted; ++i) sample[i] = static_cast<int>(rng.below(count));
  sample.back() = count - 1;
  return sample;
}

double tolerance_of(Format output, Format input) {
  if (output == Format::kFp8) return 0.07;
  if (input == Format::kFp8) return 0.03;  // Hopper sums FP8 products in fewer bits than a float's
  return output == Format::kBf16 ? 0.01 : 0.001;
}

void ErrorMeter::add(double got, double expected) {
  missed_ += (got - expected) * (got - expected);
  size_ += expected * expected;
}

void ErrorMeter::add(std::span<const double> got, std::span<const double> expected) {
  ensure(got.size() == expected.size(), "a reference has the wrong length");
  for (std::size_t i = 0; i < got.size(); ++i) add(got[i], expected[i]);
}

double ErrorMeter::value() const {
  if (!std::isfinite(missed_)) return kWrong;
  return missed_ == 0 ? 0 : std::sqrt(missed_ / size_);
}

Stage row_stage(std::string name, Kernels kernels, const Tensor& output, RowReference reference) {
  auto error = [output, reference = std::move(reference)](Device& device) {
    ErrorMeter meter;
    for (const int row : sample_of(output.rows)) {
      meter.add(fetch_row(device, output, row), reference(device, row));
    }
    return meter.value();
  };
  return {std::move(name), std::move(kernels), {output}, error, tolerance_of(output.format)};
}

}  // namespace moesim::kernels
