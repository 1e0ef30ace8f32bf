#pragma once

#include "calibration/kernels/portable/products.hpp"

namespace moesim::kernels {

// One warp of a PagedAttention: up to 16 query heads of one KV head, over one split, with a running
// softmax. A sum does not depend on the order of its terms, so each thread takes whichever values
// make its loads 16 bytes wide, and nothing passes through shared memory.
template <int kHeadSize>
struct AttentionWarp {
  static constexpr int kThreads = kWarp;
  static constexpr int kSharedBytes = 0;
  static constexpr int kKeyChunks = kHeadSize / 32;
  static constexpr int kValueChunks = kHeadSize / 64;

  // A thread has a part in two heads, 8 apart, and in four keys of each page.
  struct State {
    Words<4> queries[2][kKeyChunks] = {};
    float top[2] = {-INFINITY, -INFINITY};
    float total[2] = {};
    float sums[kValueChunks][Chunk::kValues][4] = {};
  };

  PagedAttention call;

  MOESIM_PORTABLE int head_tiles() const { return pieces(call.group(), 16); }
  int blocks() const { return call.requests * call.kv_heads * call.splits() * head_tiles(); }

  MOESIM_PORTABLE static Words<4> chunk_of(const Tensor& tensor, int row, int chunk) {
    return read<Words<4>>(tensor.data +
                          (static_cast<std::size_t>(row) * kHeadSize + 8 * chunk) * 2);
  }
  MOESIM_PORTABLE static int key_of(int lane, int i) { return i / 2 * 8 + lane % 4 * 2 + i % 2; }

  template <class Gpu>
  MOESIM_PORTABLE void operator()(int block, Gpu& gpu) const {
    const int lane = gpu.thread();
    const int head = block % head_tiles() * 16 + lane / 4;
    const int kv_head = block / head_tiles() % call.kv_heads;
    const int split = block / head_tiles() / call.kv_heads % call.splits();
    const int request = block / head_tiles() / call.kv_heads / call.splits();
    const int row = request * call.heads + kv_head * call.group() + head;
    State state;
    MOESIM_UNROLL
    for (int i = 0; i < 2 * kKeyChunks; ++i) {
      if (head + i % 2 * 8 >= call.group()) continue;
      state.queries[i % 2][i / 2] = chunk_of(call.queries, row + i % 2 * 8, lane % 4 + i / 2 * 4);
    }
    const int end = least((split + 1) * call.split_pages, call.pages());
    for (int page = split * call.split_pages; page < end; ++page) {
      attend(state, call.first_row(request, kv_head, page),
             call.length - page * PagedAttention::kPageTokens, gpu);
    }
    MOESIM_UNROLL
    for (int half = 0; half < 2; ++half) {
      float total = state.total[half] + gpu.exchange(state.total[half], 1);
      total += gpu.exchange(total, 2);
      if (head + 8 * half >= call.group()) continue;
      const int out = (row + 8 * half) * call.splits() + split;
      if (lane % 4 == 0) call.log_sums[out] = state.top[half] + logf(total);
      MOESIM_UNROLL
      for (int j = 0; j < 2 * kValueChunks; ++j) {
        Chunk chunk;
        MOESIM_UNROLL
        for (int i = 0; i < Chunk::kValues; ++i)
          chunk.value[i] = state.sums[j / 2][i][2 * half + j % 2] / total;
        write(call.partial.floats(out) + Chunk::kValues * key_of(lane, j), chunk);
      }
    }
  }

  template <class Gpu>
  MOESIM_PORTABLE void attend(State& state, int first_row, int keys_left, Gpu& gpu) const {
    const int lane = gpu.thread();
    Words<4> values[kValueChunks][4];
    MOESIM_UNROLL
    for (int i = 0; i < 4 * kValueChunks; ++i) {
      values[i / 4][i % 4] =
          chunk_of(call.values, first_row + key_of(lane, i % 4), lane / 4 + i / 4 * 8);
    }
    float scores[2][4] = {};
    MOESIM_UNROLL
    for (int i = 0; i < 2 * kKeyChunks; ++i) {
      const Words<4> key =
          chunk_of(call.keys, first_row + i % 2 * 8 + lane / 4, lane % 4 + i / 2 * 4);
      const Words<4>& low = state.queries[0][i / 2];
      const Words<4>& high = state.queries[1][i / 2];
      MOESIM_UNROLL
      for (int w = 0; w < 4; w += 2) {
        gpu.template mma<Format::kBf16>(
            scores[i % 2], {{low.word[w], high.word[w], low.word[w + 1], high.word[w + 1]}},
            key.word[w], key.word[w + 1]);
      }
    }
    const Words<4> weights = weigh(state, scores, keys_left, gpu);
    MOESIM_UNROLL
    for (int c = 0; c < kValueChunks; ++c) {
      MOESIM_UNROLL
      for (int i = 0; i < Chunk::kValues; ++i) {
        gpu.template mma<Format::kBf16>(state.sums[c][i], weights,
                                        pair_of(values[c][0], values[c][1], i),
                                        pair_of(values[c][2], values[c][3], i));
      }
    }
  }

  // The i-th value of each of two chunks.
  MOESIM_PORTABLE static std::uint32_t pair_of(const Words<4>& low, const Words<4>& high, int i) {
    const std::uint32_t a = low.word[i / 2];
    const std::uint32_t b = high.word[i / 2];
    return i % 2 == 0 ? (a & 0xFFFF) | b << 16 : a >> 16 | (b & 0xFFFF0000);
  }

  // Brings the running softmax up to date, and gives the page's weights as an A operand.
  template <class Gpu>
  MOESIM_PORTABLE Words<4> weigh(State& state, const float (&scores)[2][4], int keys_left,
                                 Gpu& gpu) const {
    Words<4> weights;
    MOESIM_UNROLL
    for (int half = 0; half < 2; ++half) {
      float own[4];
      float top = state.top[half];
      MOESIM_UNROLL
      for (int i = 0; i < 4; ++i) {
        const bool cached = key_of(gpu.thread(), i) < keys_left;
        own[i] = cached ? scores[i / 2][2 * half + i % 2] * call.scale() : -INFINITY;
        top = fmaxf(top, own[i]);
      }
      top = fmaxf(top, gpu.exchange(top, 1));
      top = fmaxf(top, gpu.exchange(top, 2));
      const float shrink = expf(state.top[half] - top);
      state.top[half] = top;
      for (float& score : own) score = expf(score - top);
      state.total[half] = state.total[half] * shrink + own[0] + own[1] + own[2] + own[3];
      MOESIM_UNROLL
      for (int i = 0; i < kValueChunks * Chunk::kValues; ++i) {
        state.sums[i / 8][i % 8][2 * half] *= shrink;
        state.sums[i / 8][i % 8][2 * half + 1] *= shrink;
      }
      weights.word[half] = bf16_pair(own[0], own[1]);
      weights.word[2 + half] = bf16_pair(own[2], own[3]);
    }
    return weights;
  }
};

// Calls `run` with the AttentionWarp that carries out `call`. False if there is none.
template <class Run>
bool with_attention_warp(const PagedAttention& call, const Run& run) {
  if (call.queries.columns == 64) run(AttentionWarp<64>{call});
  if (call.queries.columns == 128) run(AttentionWarp<128>{call});
  return call.queries.columns == 64 || call.queries.columns == 128;
}

}  // namespace moesim::kernels
