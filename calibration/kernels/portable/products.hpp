#pragma once

#include "calibration/kernels/portable/permute.hpp"

namespace moesim::kernels {

// These describe the kernels that each device carries out in its own way.

// output = scale * input * weights^T, by the device's BLAS.
struct Gemm {
  Tensor input;
  Tensor weights;
  Tensor output;
  float scale = 1;
};

// How the operands of a BlockGemm are stored.
enum class BlockFormat {
  kFp8By128,  // E4M3, with a float for each 128 inputs of a token, and each 128 x 128 weights
  kFp8By32,   // E4M3, with a power of two for each 32 values: MXFP8
  kFp4By16,   // E2M1, two to a byte, with an E4M3 for each 16 values: NVFP4
};

// The same product of operands that have a scale for each block. A tensor's columns are bytes.
// Each library lays the scales out in its own way, so all those of an operand are equal.
struct BlockGemm {
  BlockFormat format = BlockFormat::kFp8By128;
  Tensor input;
  Tensor weights;
  Tensor output;
  const void* input_scales = nullptr;
  const void* weight_scales = nullptr;
  float scale = 1;

  MOESIM_PORTABLE int depth() const {
    return input.columns * (format == BlockFormat::kFp4By16 ? 2 : 1);
  }
};

enum class ExpertMethod {
  kLibrary,  // one Gemm for each expert, which needs the counts on the host
  kMma,      // one kernel for all; the counts stay on the device
  kWgmma,    // the same with Hopper's instructions
};

// Multiplies each row by its expert's weights.
struct ExpertGemm {
  ExpertMethod method = ExpertMethod::kMma;
  Tensor input;
  const int* order = nullptr;  // if given, a row's input is its token's
  int top_k = 1;
  Tensor weights;      // of each expert in turn
  bool gated = false;  // the weights are [gate, up], and the output silu(gate) * up
  Tensor output;
  float scale = 1;
  const Tile* tiles = nullptr;
  int tile_count = 0;
  int tile_rows = 0;  // 16, 64 or 128

  MOESIM_PORTABLE int weight_rows() const { return (gated ? 2 : 1) * output.columns; }
};

// Blocks that run together take a few tiles through the same weights, which L2 then holds.
struct BlockOrder {
  static constexpr int kTilesTogether = 8;
  int strips = 0;  // of output columns

  MOESIM_PORTABLE int blocks(int tiles) const {
    return pieces(tiles, kTilesTogether) * kTilesTogether * strips;
  }
  MOESIM_PORTABLE int tile(int block) const {
    return block / (kTilesTogether * strips) * kTilesTogether + block % kTilesTogether;
  }
  MOESIM_PORTABLE int strip(int block) const { return block / kTilesTogether % strips; }
};

// Decode attention over a paged KV cache. A context is split, so that few requests fill a GPU.
struct PagedAttention {
  static constexpr int kPageTokens = 16;

  int requests = 0;
  int heads = 0;
  int kv_heads = 0;
  int length = 0;
  int split_pages = 0;
  Tensor queries;  // [request][head]
  Tensor keys;     // [page][KV head][token]
  Tensor values;
  const int* page_table = nullptr;  // [request][pages()]
  Tensor partial;                   // float [request][head][split]: that split's own attention
  float* log_sums = nullptr;        // likewise: the logsumexp of its scores
  Tensor output;

  MOESIM_PORTABLE int pages() const { return pieces(length, kPageTokens); }
  MOESIM_PORTABLE int splits() const { return pieces(pages(), split_pages); }
  MOESIM_PORTABLE int group() const { return heads / kv_heads; }
  MOESIM_PORTABLE float scale() const { return 1 / sqrtf(static_cast<float>(queries.columns)); }
  MOESIM_PORTABLE int first_row(int request, int kv_head, int page) const {
    return (page_table[request * pages() + page] * kv_heads + kv_head) * kPageTokens;
  }
};

struct MergeSplits {
  static constexpr int kTeam = 1;

  PagedAttention attention;

  std::int64_t jobs() const {
    return std::int64_t{attention.output.rows} * attention.output.columns;
  }

  MOESIM_PORTABLE void operator()(int job, Solo /*team*/) const {
    const int row = job / attention.output.columns;
    const int column = job % attention.output.columns;
    const int splits = attention.splits();
    const float* log_sums = attention.log_sums + row * splits;
    float top = -INFINITY;
    for (int split = 0; split < splits; ++split) top = fmaxf(top, log_sums[split]);
    float total = 0;
    float sum = 0;
    for (int split = 0; split < splits; ++split) {
      const float weight = expf(log_sums[split] - top);
      total += weight;
      sum += weight * attention.partial.floats(row * splits + split)[column];
    }
    write(attention.output.row(row) + 2 * column, static_cast<std::uint16_t>(to_bf16(sum / total)));
  }
};

// Within a device, or between it and pinned host memory.
struct Copy {
  Tensor input;
  Tensor output;
};

}  // namespace moesim::kernels
