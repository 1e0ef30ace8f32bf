#include <algorithm>
#include <numeric>

#include "calibration/kernels/sweep/points.hpp"
#include "core/random.hpp"

namespace moesim::kernels {
namespace {

// Enough splits to give each processor a dozen warps, but none so short that merging dominates.
int split_pages_for(const DeviceInfo& device, const PagedAttention& call) {
  constexpr int kWarpsEach = 12;
  constexpr int kLeastPages = 8;
  const int splits = pieces(kWarpsEach * device.processors, call.requests * call.kv_heads);
  return std::max(kLeastPages, pieces(call.pages(), splits));
}

}  // namespace

// As in the public tables, an FP8 time includes quantising the input.
void measure_gemm(Workspace& space, Recorder& recorder, const Matrix& matrix, Format format,
                  int tokens) {
  require_aligned(matrix.inputs, "the number of inputs");
  require_aligned(matrix.outputs, "the number of outputs");
  const bool quantises = format != Format::kBf16;
  const Tensor input = space.random(Format::kBf16, tokens, matrix.inputs);
  const Tensor operand = quantises ? space.tensor(format, tokens, matrix.inputs) : input;
  const Rotation weights = space.rotation(format, matrix.outputs, matrix.inputs);
  const Tensor output = space.tensor(Format::kBf16, tokens, matrix.outputs);
  const auto product = [&](int turn) {
    Stages stages;
    if (quantises) stages.push_back(stage("quantise", GatherRows{input, operand}));
    stages.push_back(stage("gemm", Gemm{operand, weights[turn], output, scale_for(matrix.inputs)}));
    return stages;
  };
  recorder.add(
      {"gemm",
       fmt::format("gemm {} -> {} {} x{}", matrix.inputs, matrix.outputs, name_of(format), tokens),
       {{"dtype", name_of(format)}, {"n", matrix.outputs}, {"k", matrix.inputs}, {"m", tokens}},
       check_and_time(space.device(), product, weights.copies),
       {Bytes(input.bytes() + weights.first.bytes() + output.bytes()),
        Flops{2 * matrix.parameters() * tokens}, format}});
}

int row_bytes(BlockFormat format, int values) {
  return format == BlockFormat::kFp4By16 ? values / 2 : values;
}

// The scales are not 1, so that a kernel which leaves one out fails its check.
BlockGemm make_block_gemm(Workspace& space, BlockFormat format, const Matrix& matrix, int tokens,
                          const Tensor& weights) {
  constexpr int kBlock = 128;
  if (matrix.inputs % kBlock != 0 || matrix.outputs % kBlock != 0)
    throw CannotMeasure("its sides are not whole blocks of 128");
  return {format,
          space.random(Format::kFp8, tokens, row_bytes(format, matrix.inputs)),
          weights,
          space.tensor(Format::kBf16, tokens, matrix.outputs),
          space.upload(equal_scales(format, 0.5F, tokens, matrix.inputs)),
          space.upload(equal_scales(format, 0.25F, matrix.outputs, matrix.inputs)),
          scale_for(matrix.inputs)};
}

// The input is given quantised.
void measure_block_gemm(Workspace& space, Recorder& recorder, const Matrix& matrix,
                        BlockFormat format, int tokens) {
  const Rotation weights =
      space.rotation(Format::kFp8, matrix.outputs, row_bytes(format, matrix.inputs));
  BlockGemm gemm = make_block_gemm(space, format, matrix, tokens, weights.first);
  const auto product = [&](int turn) {
    gemm.weights = weights[turn];
    return Stages{stage("gemm", gemm)};
  };
  const bool narrow = format == BlockFormat::kFp4By16;  // whose roofline has twice FP8's peak
  recorder.add(
      {"gemm",
       fmt::format("gemm {} -> {} {} x{}", matrix.inputs, matrix.outputs, name_of(format), tokens),
       {{"dtype", name_of(format)}, {"n", matrix.outputs}, {"k", matrix.inputs}, {"m", tokens}},
       check_and_time(space.device(), product, weights.copies),
       {Bytes(gemm.input.bytes() + weights.first.bytes() + gemm.output.bytes()),
        Flops{(narrow ? 1 : 2) * matrix.parameters() * tokens}, Format::kFp8}});
}

PagedAttention make_attention(Workspace& space, const AttentionShape& shape, int requests,
                              int length) {
  require_aligned(shape.qk_dim, "the head size");
  if (shape.heads % shape.kv_heads != 0) throw CannotMeasure("its KV heads serve unequal groups");
  PagedAttention call{
      .requests = requests, .heads = shape.heads, .kv_heads = shape.kv_heads, .length = length};
  call.split_pages = split_pages_for(space.device().info(), call);
  std::vector<int> pages(static_cast<std::size_t>(requests) * call.pages());
  std::iota(pages.begin(), pages.end(), 0);
  std::ranges::shuffle(pages, Rng(space.fresh_seed()));
  const int cached = static_cast<int>(pages.size()) * shape.kv_heads * PagedAttention::kPageTokens;
  const int rows = requests * shape.heads;
  call.page_table = space.upload(pages);
  call.queries = space.random(Format::kBf16, rows, shape.qk_dim);
  call.keys = space.random(Format::kBf16, cached, shape.qk_dim);
  call.values = space.random(Format::kBf16, cached, shape.qk_dim);
  call.partial = space.tensor(Format::kFloat, rows * call.splits(), shape.qk_dim);
  call.log_sums = space.array<float>(call.partial.rows);
  call.output = space.tensor(Format::kBf16, rows, shape.qk_dim);
  return call;
}

void measure_attention(Workspace& space, Recorder& recorder, const AttentionShape& shape,
                       int requests, int length) {
  if (shape.latent) throw CannotMeasure("there is no kernel for latent attention");
  PagedAttention call = make_attention(space, shape, requests, length);
  const Bytes cache(2 * call.keys.bytes());
  Rotation keys{call.keys};
  Rotation values{call.values};
  if (copies_past_cache(space.device().info(), cache) > 1) {
    keys = space.rotation(Format::kBf16, call.keys.rows, shape.qk_dim, cache);
    values = space.rotation(Format::kBf16, call.keys.rows, shape.qk_dim, cache);
  }
  const auto attend = [&](int turn) {
    call.keys = keys[turn];
    call.values = values[turn];
    return Stages{stage("attention", call)};
  };
  recorder.add({"attention_decode",
                fmt::format("decode attention {}/{} heads of {}, {} keys x{}", shape.heads,
                            shape.kv_heads, shape.qk_dim, length, requests),
                {{"kind", "gqa"},
                 {"dtype", "bf16"},
                 {"kv_dtype", "bf16"},
                 {"q_heads", shape.heads},
                 {"kv_heads", shape.kv_heads},
                 {"qk_dim", shape.qk_dim},
                 {"v_dim", shape.qk_dim},
                 {"window", 0},
                 {"batch", requests},
                 {"seq", length}},
                check_and_time(space.device(), attend, keys.copies),
                {cache, Flops{4.0 * requests * length * shape.heads * shape.qk_dim}}});
}

}  // namespace moesim::kernels
