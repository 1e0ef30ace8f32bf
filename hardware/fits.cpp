#include "hardware/fits.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace moesim {
namespace {

void describe_extent(Fields& fields, Key key, Extent& extent) {
  if (!fields.present(key.name, extent.known())) return;
  std::vector<double> ends{extent.min, extent.max};
  fields.numbers(key, ends);
  fields.check(ends.size() == 2 && ends[0] <= ends[1], key.name, "must be [least, most]");
  if (fields.reading()) extent = {ends[0], ends[1]};
}

template <class Fit, class Table>
void describe_parameters(Fields& fields, Fit& fit, const Table& parameters) {
  static const Fit defaults;
  for (const Parameter<Fit>& parameter : parameters) {
    double& value = fit.*parameter.member;
    const bool unused = value == 0 && defaults.*parameter.member == 0;
    if (fields.present(parameter.key.name, !unused)) {
      fields.number(parameter.key, value, parameter.range);
    }
  }
  fields.object({"origin", "Where the numbers come from"}, fit.origin);
}

}  // namespace

void Extent::include(double value) {
  min = std::min(min, value);
  max = std::max(max, value);
}

// Groups and zero points change the bytes, not the kernel. Marlin widens NVFP4 and FP8 weights for
// 16-bit activations as it does integers.
WeightFormat kernel_format(WeightFormat format) {
  const int inputs = activation_bits(format);
  if (weight_bits(format.dtype) == 16) return {Dtype::kBf16};
  if (format.dtype == Dtype::kFp8) {
    return inputs == 16 ? WeightFormat{Dtype::kInt8}
                        : WeightFormat{Dtype::kFp8, format.block_scaled};
  }
  if (format.dtype == Dtype::kNvfp4 && inputs == 4) return {Dtype::kNvfp4};
  const Dtype dtype = format.dtype == Dtype::kNvfp4 ? Dtype::kInt4 : format.dtype;
  if (inputs == 16) return {dtype};
  return {.dtype = dtype, .activation_bits = dtype == Dtype::kMxfp4 && inputs == 4 ? 4 : 8};
}

std::string title(KernelKey key) {
  return fmt::format("{} {}", name_of(kKernelFormats, key.format),
                     name_of(kKernelFamilies, key.family));
}

std::string title(CollectiveKey key) {
  return fmt::format("{} over {}", name_of(kCollectives, key.operation),
                     name_of(kTransports, key.transport));
}

void describe(Fields& fields, FitOrigin& origin) {
  fields.text({"backend", "The software that was timed"}, origin.backend);
  fields.integer({"points", "Measurements fitted"}, origin.points);
  fields.number({"median_error", "Relative, on held-out shapes"}, origin.median_error);
  fields.number({"p90_error", "Relative, on held-out shapes"}, origin.p90_error);
}

void describe(Fields& fields, KernelFit& fit) {
  fields.choice(required("family", "The kind of kernel"), fit.key.family, kKernelFamilies);
  fields.choice(required("format", "Of the weights, or of attention's KV cache"), fit.key.format,
                kKernelFormats);
  describe_parameters(fields, fit, kKernelParameters);
  describe_extent(fields, {"tokens", "Range measured: tokens, or requests in decode"}, fit.tokens);
  describe_extent(fields, {"inputs", "Range measured: matrix inputs, hidden size or head size"},
                  fit.inputs);
  describe_extent(fields, {"outputs", "Range measured: matrix outputs, expert width or heads"},
                  fit.outputs);
  fields.object({"correction", "What the measurements add to the formula"}, fit.correction);
}

void describe(Fields& fields, CollectiveFit& fit) {
  fields.choice(required("operation", "The collective"), fit.key.operation, kCollectives);
  fields.choice(required("transport", "What carries it"), fit.key.transport, kTransports);
  describe_parameters(fields, fit, kCollectiveParameters);
  describe_extent(fields, {"bytes", "Range measured: the buffer, or one token's message"},
                  fit.bytes);
  describe_extent(fields, {"ranks", "Range measured: GPUs in the group"}, fit.ranks);
}

}  // namespace moesim
