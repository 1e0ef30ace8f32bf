#include <algorithm>
#include <numeric>

#include "calibration/kernels/block_formats.hpp"
#include "calibration/kernels/stages/reference.hpp"
#include "models/routing/health.hpp"

namespace moesim::kernels {
namespace {

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// One row of a product: sampled columns against the reference, and every column for being written.
void compare_product(Device& device, const Gemm& row, bool gated, ErrorMeter& meter) {
  constexpr int kColumnsChecked = 24;
  const std::vector<double> input = fetch_row(device, row.input, 0);
  const std::vector<double> got = fetch_row(device, row.output, 0);
  const auto product = [&](int column) {
    return row.scale * dot(input, fetch_row(device, row.weights, column));
  };
  for (const int column : sample_of(row.output.columns, kColumnsChecked)) {
    const double x = product(column);
    meter.add(got[column],
              gated ? x / (1 + std::exp(-x)) * product(row.output.columns + column) : x);
  }
  if (std::isnan(dot(got, got))) meter.add(kWrong, 0);
}

Tensor weights_of(const ExpertGemm& call, int expert) {
  return call.weights.slice(expert * call.weight_rows(), call.weight_rows());
}

Kernels one_gemm_each(const ExpertGemm& call, const std::vector<int>& offsets) {
  ensure(!call.gated && call.order == nullptr, "a library GEMM neither gathers nor activates");
  Kernels gemms;
  for (std::size_t expert = 0; expert + 1 < offsets.size(); ++expert) {
    const int first = offsets[expert];
    const int rows = offsets[expert + 1] - first;
    if (rows == 0) continue;
    gemms.emplace_back(Gemm{call.input.slice(first, rows),
                            weights_of(call, static_cast<int>(expert)),
                            call.output.slice(first, rows), call.scale});
  }
  return gemms;
}

std::vector<double> attention_of(Device& device, const PagedAttention& call, int row) {
  constexpr int kPage = PagedAttention::kPageTokens;
  const int request = row / call.heads;
  const int kv_head = row % call.heads / call.group();
  const int size = call.queries.columns;
  const std::vector<int> pages =
      fetch(device, call.page_table + request * call.pages(), call.pages());
  const auto cached = [&](const Tensor& cache) {
    std::vector<double> all;
    for (const int page : pages) {
      Tensor whole = cache.slice((page * call.kv_heads + kv_head) * kPage, 1);
      whole.columns *= kPage;
      const std::vector<double> values = fetch_row(device, whole, 0);
      all.insert(all.end(), values.begin(), values.end());
    }
    return all;
  };
  const std::vector<double> query = fetch_row(device, call.queries, row);
  const std::vector<double> keys = cached(call.keys);
  const std::vector<double> values = cached(call.values);
  std::vector<double> scores(call.length);
  for (int token = 0; token < call.length; ++token) {
    scores[token] = std::inner_product(query.begin(), query.end(), &keys[token * size], 0.0);
  }
  softmax(scores, std::sqrt(size));
  std::vector<double> output(size);
  for (int token = 0; token < call.length; ++token) {
    for (int i = 0; i < size; ++i) output[i] += scores[token] * values[token * size + i];
  }
  return output;
}

}  // namespace

Stage stage(std::string name, const Gemm& call) {
  const auto error = [call](Device& device) {
    ErrorMeter meter;
    for (const int row : sample_of(call.output.rows)) {
      compare_product(
          device, {call.input.slice(row, 1), call.weights, call.output.slice(row, 1), call.scale},
          false, meter);
    }
    return meter.value();
  };
  return {std::move(name),
          {call},
          {call.output},
          error,
          tolerance_of(call.output.format, call.input.format)};
}

Stage stage(std::string name, const BlockGemm& call) {
  const auto error = [call](Device& device) {
    const auto row_of = [&](const Tensor& operand, int row, const void* scales) {
      const float scale = first_scale(
          call.format, fetch(device, static_cast<const char*>(scales), sizeof(float)).data());
      std::vector<double> values;
      for (const float value :
           block_values(call.format, fetch(device, operand.row(row), operand.columns).data(),
                        operand.columns))
        values.push_back(scale * value);
      return values;
    };
    ErrorMeter meter;
    for (const int row : sample_of(call.output.rows)) {
      const std::vector<double> input = row_of(call.input, row, call.input_scales);
      const std::vector<double> got = fetch_row(device, call.output, row);
      for (const int column : sample_of(call.output.columns))
        meter.add(got[column],
                  call.scale * dot(input, row_of(call.weights, column, call.weight_scales)));
      if (std::isnan(dot(got, got))) meter.add(kWrong, 0);
    }
    return meter.value();
  };
  return {std::move(name),
          {call},
          {call.output},
          error,
          tolerance_of(call.output.format, Format::kFp8)};
}

Stage stage(std::string name, const ExpertGemm& call, const std::vector<int>& offsets) {
  const auto error = [call, offsets](Device& device) {
    constexpr int kRowsChecked = 16;
    ErrorMeter meter;
    for (const int row : sample_of(offsets.back(), kRowsChecked)) {
      const int expert =
          static_cast<int>(std::ranges::upper_bound(offsets, row) - offsets.begin()) - 1;
      const int source =
          call.order == nullptr ? row : fetch(device, call.order + row, 1)[0] / call.top_k;
      compare_product(device,
                      {call.input.slice(source, 1), weights_of(call, expert),
                       call.output.slice(row, 1), call.scale},
                      call.gated, meter);
    }
    return meter.value();
  };
  return {std::move(name),
          call.method == ExpertMethod::kLibrary ? one_gemm_each(call, offsets) : Kernels{call},
          {call.output},
          error,
          tolerance_of(call.output.format, call.input.format)};
}

Stage stage(std::string name, const PagedAttention& call) {
  Stage attention =
      row_stage(std::move(name), {call, MergeSplits{call}}, call.output,
                [call](Device& device, int row) { return attention_of(device, call, row); });
  attention.outputs.push_back(call.partial);
  attention.outputs.push_back(as_output(call.log_sums, call.partial.rows));
  return attention;
}

}  // namespace moesim::kernels
