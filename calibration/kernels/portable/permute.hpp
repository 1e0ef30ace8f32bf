#pragma once

#include "calibration/kernels/portable/team.hpp"

namespace moesim::kernels {

// An assignment is numbered token * top_k + slot. A row is its place once sorted by expert.

// A counting sort without atomics: each job counts the assignments that come before its bucket's.
struct SortByExpert {
  static constexpr int kTeam = 1024;

  const int* choices = nullptr;  // by assignment
  int assignments = 0;
  int buckets = 0;  // bucket b holds the experts from b * per_bucket; later ones are another rank's
  int per_bucket = 1;
  int* offsets = nullptr;  // each bucket's first row, then the number of rows
  int* order = nullptr;    // the assignment of each row
  int* row_of = nullptr;   // the row of each assignment, or kNone

  std::int64_t jobs() const { return buckets; }

  template <class Team>
  MOESIM_PORTABLE void operator()(int bucket, const Team& team) const {
    const int low = bucket * per_bucket;
    const int high = low + per_bucket;
    int earlier = 0;
    int mine = 0;
    for (int a = team.rank(); a < assignments; a += team.size()) {
      const int expert = choices[a];
      earlier += expert >= 0 && expert < low ? 1 : 0;
      mine += expert >= low && expert < high ? 1 : 0;
    }
    const int start = team.sum(earlier);
    int row = start + team.before(mine);
    if (team.rank() == team.size() - 1) {
      offsets[bucket + 1] = row + mine;
      if (bucket == 0) offsets[0] = 0;
    }
    for (int a = team.rank(); a < assignments; a += team.size()) {
      const int expert = choices[a];
      if (expert >= low && expert < high) {
        order[row] = a;
        row_of[a] = row++;
      } else if (bucket == 0 && (expert < 0 || expert >= buckets * per_bucket)) {
        row_of[a] = kNone;
      }
    }
  }
};

// Rows of one expert that a thread block multiplies. One without rows is spare.
struct alignas(16) Tile {
  int expert = 0;
  int first_row = 0;
  int rows = 0;
};

// Enough tiles for any routing, so that the host need not know the counts.
constexpr int most_tiles(int assignments, int experts, int tile_rows) {
  const int active = least(assignments, experts);
  return active + (assignments - active) / tile_rows;
}

struct PlanTiles {
  static constexpr int kTeam = 256;

  const int* offsets = nullptr;
  int experts = 0;
  int tile_rows = 0;
  Tile* tiles = nullptr;
  int tile_count = 0;

  std::int64_t jobs() const { return 1; }

  template <class Team>
  MOESIM_PORTABLE void operator()(int /*job*/, const Team& team) const {
    const int share = pieces(experts, team.size());
    const int first = least(team.rank() * share, experts);
    const int end = least(first + share, experts);
    int mine = 0;
    for (int e = first; e < end; ++e) mine += pieces(offsets[e + 1] - offsets[e], tile_rows);
    const int used = team.sum(mine);
    int next = team.before(mine);
    for (int e = first; e < end; ++e) {
      const int last = offsets[e + 1];
      for (int row = offsets[e]; row < last; row += tile_rows) {
        tiles[next++] = {e, row, least(tile_rows, last - row)};
      }
    }
    for (int spare = used + team.rank(); spare < tile_count; spare += team.size())
      tiles[spare] = {};
  }
};

// Copies rows into the output's format. With an `order`, that is the permutation.
struct GatherRows {
  static constexpr int kTeam = 1;

  Tensor input;
  Tensor output;
  const int* order = nullptr;
  int top_k = 1;

  std::int64_t jobs() const { return std::int64_t{output.rows} * output.chunks(); }

  MOESIM_PORTABLE void operator()(int job, Solo /*team*/) const {
    const int row = job / output.chunks();
    const int chunk = job % output.chunks();
    output.store(row, chunk, input.load(order != nullptr ? order[row] / top_k : row, chunk));
  }
};

// The weighted sum of a token's experts, with the shared expert and the residual where given.
struct Combine {
  static constexpr int kTeam = 1;

  Tensor rows;
  const int* row_of = nullptr;
  const float* gates = nullptr;
  int top_k = 0;
  Tensor shared;
  Tensor residual;
  Tensor output;

  std::int64_t jobs() const { return std::int64_t{output.rows} * output.chunks(); }

  MOESIM_PORTABLE static void add(Chunk& sum, const Chunk& term, float weight) {
    MOESIM_UNROLL
    for (int i = 0; i < Chunk::kValues; ++i) sum.value[i] += weight * term.value[i];
  }

  MOESIM_PORTABLE void operator()(int job, Solo /*team*/) const {
    const int token = job / output.chunks();
    const int chunk = job % output.chunks();
    Chunk sum{};
    for (int a = token * top_k; a < (token + 1) * top_k; ++a) {
      if (row_of[a] != kNone) add(sum, rows.load(row_of[a], chunk), gates[a]);
    }
    if (shared.data != nullptr) add(sum, shared.load(token, chunk), 1);
    if (residual.data != nullptr) add(sum, residual.load(token, chunk), 1);
    output.store(token, chunk, sum);
  }
};

}  // namespace moesim::kernels
