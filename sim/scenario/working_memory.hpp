// What an engine holds on each GPU besides weights and KV. docs/engines.md compares the sum with
// engines' start-up logs.
#pragma once

#include "sim/scenario/engine_features.hpp"

namespace moesim::detail {

// Assumptions, in the range that start-up logs report.
inline constexpr Bytes kDriverMemory = gigabytes(0.5);  // that CUDA leaves out of a GPU's total
inline constexpr Bytes kContextMemory = gigabytes(0.5);

// DeepEP's limits: its largest low-latency buffer, and the most tokens that a rank may send at
// NVSHMEM's default queue depth.
inline constexpr Bytes kLargestLowLatencyBuffer = gigabytes(34);
inline constexpr int kUsualQueueTokens = 511;

struct WorkingMemory {
  Bytes activations;
  Bytes graphs;
  Bytes collectives;
  Bytes exchange;
  Bytes rotary_table;  // a sine or a cosine for each position and rotated value

  Bytes buffers() const { return graphs + collectives + exchange + rotary_table; }
};

// With `in_pieces`, as if the engine sent large steps to the experts a piece at a time.
WorkingMemory working_memory(const PoolSetup& setup, const Model& served, bool in_pieces = false);

// The most tokens that a GPU may send in one call of DeepEP's low-latency mode; 0 without it.
int low_latency_tokens(const PoolSetup& setup);
Bytes low_latency_buffer(const PoolSetup& setup, int tokens);

// How many graphs an engine captures up to that size.
int captured_sizes(int tokens);

}  // namespace moesim::detail
