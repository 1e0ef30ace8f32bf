#pragma once

#include "calibration/kernels/portable/team.hpp"

namespace moesim::kernels {

// Uniform values of mean 0 and variance 1. Zeros would hide errors, and multiply faster.
struct FillRandom {
  static constexpr int kTeam = 1;

  Tensor output;
  std::uint64_t seed = 0;

  std::int64_t jobs() const { return std::int64_t{output.rows} * output.chunks(); }

  MOESIM_PORTABLE void operator()(int job, Solo /*team*/) const {
    constexpr float kStep = 1.7320508F / 32768;
    const std::uint64_t bits[2] = {random_bits(seed, job), random_bits(~seed, job)};
    Chunk chunk;
    MOESIM_UNROLL
    for (int i = 0; i < Chunk::kValues; ++i) {
      chunk.value[i] = (static_cast<int>(bits[i / 4] >> (i % 4 * 16) & 0xFFFF) - 32767.5F) * kStep;
    }
    output.store(job / output.chunks(), job % output.chunks(), chunk);
  }
};

// silu(gate) * up, from rows of [gate, up].
struct Activate {
  static constexpr int kTeam = 1;

  Tensor input;
  Tensor output;

  std::int64_t jobs() const { return std::int64_t{output.rows} * output.chunks(); }

  MOESIM_PORTABLE void operator()(int job, Solo /*team*/) const {
    const int row = job / output.chunks();
    const int chunk = job % output.chunks();
    Chunk gate = input.load(row, chunk);
    const Chunk up = input.load(row, output.chunks() + chunk);
    MOESIM_UNROLL
    for (int i = 0; i < Chunk::kValues; ++i) gate.value[i] = silu(gate.value[i]) * up.value[i];
    output.store(row, chunk, gate);
  }
};

struct RmsNorm {
  static constexpr int kTeam = 256;
  static constexpr float kEpsilon = 1e-6F;

  Tensor input;
  Tensor weight;  // one row
  Tensor output;

  std::int64_t jobs() const { return input.rows; }

  template <class Team>
  MOESIM_PORTABLE void operator()(int row, const Team& team) const {
    float squares = 0;
    for (int chunk = team.rank(); chunk < input.chunks(); chunk += team.size()) {
      for (const float value : input.load(row, chunk).value) squares += value * value;
    }
    const float scale = 1 / sqrtf(team.sum(squares) / input.columns + kEpsilon);
    for (int chunk = team.rank(); chunk < input.chunks(); chunk += team.size()) {
      Chunk values = input.load(row, chunk);
      const Chunk weights = weight.load(0, chunk);
      MOESIM_UNROLL
      for (int i = 0; i < Chunk::kValues; ++i) values.value[i] *= scale * weights.value[i];
      output.store(row, chunk, values);
    }
  }
};

// Rotary embedding: turns each pair of neighbours in each head.
struct Rotate {
  static constexpr int kTeam = 1;

  Tensor input;  // [token][heads x head size]
  Tensor turns;  // [token][cosine and sine of each pair of a head]
  Tensor output;

  std::int64_t jobs() const { return std::int64_t{input.rows} * input.chunks(); }

  MOESIM_PORTABLE void operator()(int job, Solo /*team*/) const {
    const int token = job / input.chunks();
    const int chunk = job % input.chunks();
    const Chunk in = input.load(token, chunk);
    const Chunk turn = turns.load(token, chunk % turns.chunks());
    Chunk out;
    MOESIM_UNROLL
    for (int i = 0; i < Chunk::kValues; i += 2) {
      out.value[i] = in.value[i] * turn.value[i] - in.value[i + 1] * turn.value[i + 1];
      out.value[i + 1] = in.value[i] * turn.value[i + 1] + in.value[i + 1] * turn.value[i];
    }
    output.store(token, chunk, out);
  }
};

// Greedy sampling.
struct PickToken {
  static constexpr int kTeam = 1024;

  Tensor logits;
  int* picks = nullptr;

  std::int64_t jobs() const { return logits.rows; }

  template <class Team>
  MOESIM_PORTABLE void operator()(int row, const Team& team) const {
    std::uint64_t best = 0;
    for (int chunk = team.rank(); chunk < logits.chunks(); chunk += team.size()) {
      const Chunk values = logits.load(row, chunk);
      MOESIM_UNROLL
      for (int i = 0; i < Chunk::kValues; ++i) {
        const std::uint64_t key = ranked(values.value[i], chunk * Chunk::kValues + i);
        if (key > best) best = key;
      }
    }
    best = team.max(best);
    if (team.rank() == 0) picks[row] = index_of(best);
  }
};

// Costs a launch and no more.
struct Nothing {
  static constexpr int kTeam = 1;
  std::int64_t jobs() const { return 1; }
  MOESIM_PORTABLE void operator()(int /*job*/, Solo /*team*/) const {}
};

}  // namespace moesim::kernels
