#pragma once

#include "calibration/kernels/portable/products.hpp"

namespace moesim::kernels {

// One thread block of an ExpertGemm: a tile of one expert's rows times a strip of its weights.
// `Gpu` supplies the instructions: the real ones in cuda/instructions.cuh, and a model of them in
// the tests. The weights are the A operand, so that a tile of few tokens wastes little.
template <Format kFormat, int kTileRows, bool kWarpgroups>
struct ExpertBlock {
  static constexpr int kThreads = 256;
  static constexpr int kStepBytes = 128;                   // of each row, in one stage
  static constexpr int kSlabs = kTileRows == 128 ? 2 : 1;  // of 128 weight rows, 16 for each warp
  static constexpr int kWeightRows = 128 * kSlabs;
  static constexpr int kStageBytes = (kWeightRows + kTileRows) * kStepBytes;
  static constexpr int kStages = kSlabs == 2 && !kWarpgroups ? 3 : 4;
  // A warpgroup's product still reads its stage while the next one starts.
  static constexpr int kAhead = kStages - (kWarpgroups ? 2 : 1);
  static constexpr int kSharedBytes = kStages * kStageBytes;
  static constexpr int kRowsAPass = kThreads / 8;
  static constexpr int kPitch = kWeightRows + 4;  // floats; the 4 spread a warp over all banks
  static_assert(kTileRows * kPitch * sizeof(float) <= kSharedBytes);

  // A thread's sums: for each 8 tokens, two tokens by two weight rows that are 8 apart.
  using Sums = float[kSlabs][kTileRows / 2];

  // The rows of the tensors from which one thread copies, or kNone.
  struct Sources {
    int weights[kWeightRows / kRowsAPass];
    int tokens[pieces(kTileRows, kRowsAPass)];
  };

  ExpertGemm call;

  MOESIM_PORTABLE int strip_columns() const { return call.gated ? kWeightRows / 2 : kWeightRows; }
  MOESIM_PORTABLE BlockOrder order() const {
    return {pieces(call.output.columns, strip_columns())};
  }
  int blocks() const { return order().blocks(call.tile_count); }

  // The 128-byte swizzle, which wgmma expects and which frees ldmatrix of bank conflicts.
  MOESIM_PORTABLE static int place(int row, int chunk) {
    return row * kStepBytes + (chunk ^ row % 8) * 16;
  }

  // Gate and up rows alternate in eights, so one thread sums both for a column.
  MOESIM_PORTABLE int column_of(int row) const { return call.gated ? row / 16 * 8 + row % 8 : row; }

  template <class Gpu>
  MOESIM_PORTABLE void operator()(int block, Gpu& gpu) const {
    if (order().tile(block) >= call.tile_count) return;
    const Tile tile = call.tiles[order().tile(block)];
    if (tile.rows == 0) return;
    const int first_column = order().strip(block) * strip_columns();
    const Sources sources = sources_of(tile, first_column, gpu.thread());
    const int steps = pieces(call.input.row_bytes(), kStepBytes);
    Sums sums = {};
    for (int step = 0; step < kAhead; ++step) fetch(sources, step, gpu);
    for (int step = 0; step < steps; ++step) {
      gpu.template wait_for_copies<kAhead - 1>();
      if constexpr (kWarpgroups) gpu.publish_copies();
      gpu.sync();
      const int stage = step % kStages * kStageBytes;
      if constexpr (kWarpgroups) multiply_as_warpgroups(stage, sums, gpu);
      fetch(sources, step + kAhead, gpu);
      if constexpr (kWarpgroups) {
        gpu.template wait_for_products<1>();
      } else {
        multiply_as_warps(stage, sums, gpu);
      }
    }
    if constexpr (kWarpgroups) {
      gpu.template wait_for_products<0>();
      for (auto& slab : sums) gpu.pin(slab);
    }
    gpu.sync();
    transpose(sums, gpu);
    gpu.sync();
    store(tile, first_column, gpu);
  }

  MOESIM_PORTABLE Sources sources_of(const Tile& tile, int first_column, int thread) const {
    Sources sources;
    MOESIM_UNROLL
    for (int pass = 0; pass < kWeightRows / kRowsAPass; ++pass) {
      const int row = pass * kRowsAPass + thread / 8;
      const int column = first_column + column_of(row);
      const int up = call.gated ? row / 8 % 2 * call.output.columns : 0;
      sources.weights[pass] =
          column < call.output.columns ? tile.expert * call.weight_rows() + up + column : kNone;
    }
    MOESIM_UNROLL
    for (int pass = 0; pass < pieces(kTileRows, kRowsAPass); ++pass) {
      const int local = pass * kRowsAPass + thread / 8;
      const int row = tile.first_row + local;
      sources.tokens[pass] = kNone;
      if (local < tile.rows)
        sources.tokens[pass] = call.order != nullptr ? call.order[row] / call.top_k : row;
    }
    return sources;
  }

  // What lies outside a tensor becomes zeros. A step past the end is an empty group of copies.
  template <class Gpu>
  MOESIM_PORTABLE void fetch(const Sources& sources, int step, Gpu& gpu) const {
    const int stage = step % kStages * kStageBytes;
    const int chunk = gpu.thread() % 8;
    const int first = gpu.thread() / 8;
    const int byte = step * kStepBytes + 16 * chunk;
    const auto copy = [&](const Tensor& from, int source, int row) {
      const bool inside = source != kNone && byte < from.row_bytes();
      gpu.copy(stage + place(row, chunk), inside ? from.row(source) + byte : from.data, inside);
    };
    if (step * kStepBytes < call.input.row_bytes()) {
      MOESIM_UNROLL
      for (int pass = 0; pass < kWeightRows / kRowsAPass; ++pass) {
        copy(call.weights, sources.weights[pass], pass * kRowsAPass + first);
      }
      MOESIM_UNROLL
      for (int pass = 0; pass < pieces(kTileRows, kRowsAPass); ++pass) {
        const int row = pass * kRowsAPass + first;
        if (row < kTileRows) copy(call.input, sources.tokens[pass], kWeightRows + row);
      }
    }
    gpu.commit_copies();
  }

  // One instruction takes 32 bytes of each row, whether they are BF16 or FP8.
  template <class Gpu>
  MOESIM_PORTABLE static void multiply_as_warps(int stage, Sums& sums, Gpu& gpu) {
    const int lane = gpu.thread() % kWarp;
    const int weight_row = gpu.thread() / kWarp * 16 + lane % 16;
    const int token_row = kWeightRows + lane / 16 * 8 + lane % 8;
    MOESIM_UNROLL
    for (int chunk = 0; chunk < 8; chunk += 2) {
      Words<4> weights[kSlabs];
      MOESIM_UNROLL
      for (int slab = 0; slab < kSlabs; ++slab) {
        weights[slab] =
            gpu.load_matrices(stage + place(128 * slab + weight_row, chunk + lane / 16));
      }
      MOESIM_UNROLL
      for (int token = 0; token < kTileRows; token += 16) {
        const Words<4> b =
            gpu.load_matrices(stage + place(token_row + token, chunk + lane / 8 % 2));
        MOESIM_UNROLL
        for (int slab = 0; slab < kSlabs; ++slab) {
          gpu.template mma<kFormat>(&sums[slab][token / 2], weights[slab], b.word[0], b.word[1]);
          gpu.template mma<kFormat>(&sums[slab][token / 2 + 4], weights[slab], b.word[2],
                                    b.word[3]);
        }
      }
    }
  }

  // PTX's matrix descriptor: the address, 1,024 bytes between eights of rows, and the swizzle.
  MOESIM_PORTABLE static std::uint64_t descriptor(std::uint32_t address) {
    constexpr std::uint64_t kOne = 1;
    return (address & 0x3FFFF) >> 4 | kOne << 16 | (kOne * 1024 >> 4) << 32 | kOne << 62;
  }

  template <class Gpu>
  MOESIM_PORTABLE static void multiply_as_warpgroups(int stage, Sums& sums, Gpu& gpu) {
    const int weight_row = gpu.thread() / 128 * 64;
    const auto at = [&](int row, int byte) {
      return descriptor(gpu.address(stage + row * kStepBytes + byte));
    };
    gpu.begin_products();
    MOESIM_UNROLL
    for (int byte = 0; byte < kStepBytes; byte += 32) {
      MOESIM_UNROLL
      for (int slab = 0; slab < kSlabs; ++slab) {
        gpu.template wgmma<kFormat>(sums[slab], at(128 * slab + weight_row, byte),
                                    at(kWeightRows, byte));
      }
    }
    gpu.commit_products();
  }

  // Through shared memory, so that the stores to the output are whole chunks of a row.
  template <class Gpu>
  MOESIM_PORTABLE void transpose(const Sums& sums, Gpu& gpu) const {
    const int lane = gpu.thread() % kWarp;
    MOESIM_UNROLL
    for (int slab = 0; slab < kSlabs; ++slab) {
      const int column = column_of(128 * slab + gpu.thread() / kWarp * 16 + lane / 4);
      MOESIM_UNROLL
      for (int i = 0; i < kTileRows / 4; ++i) {
        const int token = i / 2 * 8 + lane % 4 * 2 + i % 2;
        const float first = call.scale * sums[slab][i / 2 * 4 + i % 2];
        const float second = call.scale * sums[slab][i / 2 * 4 + i % 2 + 2];
        char* to = gpu.shared() + sizeof(float) * (token * kPitch + column);
        write(to, call.gated ? silu(first) * second : first);
        if (!call.gated) write(to + 8 * sizeof(float), second);
      }
    }
  }

  template <class Gpu>
  MOESIM_PORTABLE void store(const Tile& tile, int first_column, Gpu& gpu) const {
    const int chunks = strip_columns() / Chunk::kValues;
    const int column = gpu.thread() % chunks * Chunk::kValues;
    if (first_column + column >= call.output.columns) return;
    for (int token = gpu.thread() / chunks; token < tile.rows; token += kThreads / chunks) {
      call.output.store(tile.first_row + token, (first_column + column) / Chunk::kValues,
                        read<Chunk>(gpu.shared() + sizeof(float) * (token * kPitch + column)));
    }
  }
};

// Calls `run` with the ExpertBlock that carries out `call`.
template <Format kFormat, bool kWarpgroups, class Run>
void with_tile_rows(const ExpertGemm& call, const Run& run) {
  if (call.tile_rows == 16) return run(ExpertBlock<kFormat, 16, kWarpgroups>{call});
  if (call.tile_rows == 64) return run(ExpertBlock<kFormat, 64, kWarpgroups>{call});
  run(ExpertBlock<kFormat, 128, kWarpgroups>{call});
}

template <class Run>
void with_expert_block(const ExpertGemm& call, const Run& run) {
  const bool groups = call.method == ExpertMethod::kWgmma;
  if (call.input.format == Format::kFp8) {
    return groups ? with_tile_rows<Format::kFp8, true>(call, run)
                  : with_tile_rows<Format::kFp8, false>(call, run);
  }
  groups ? with_tile_rows<Format::kBf16, true>(call, run)
         : with_tile_rows<Format::kBf16, false>(call, run);
}

}  // namespace moesim::kernels
