// How a GPU's memory is divided among weights, activations, buffers and the KV cache.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "models/operators.hpp"
#include "sim/scenario/scenario.hpp"

namespace moesim {

// What one request's cache takes on one GPU.
struct KvFootprint {
  Bytes per_token;           // in layers that see the whole context
  Bytes per_windowed_token;  // in sliding and chunked layers, up to `window` tokens
  int window = 0;
  Bytes fixed;  // the state of linear-attention layers

  struct Window {
    Bytes per_token;
    int tokens = 0;
  };
  std::vector<Window> other_windows;  // of layers whose window is not `window`
  int reuse_tokens = 1;  // a prefix can be reused up to a multiple of this; 0 if it never can
  Bytes stored_state;    // the recurrent part of `fixed`, of which a prefix hit needs a copy

  Bytes of(double tokens) const {
    Bytes size = per_token * tokens + per_windowed_token * std::min<double>(tokens, window) + fixed;
    for (const Window& other : other_windows) {
      size += other.per_token * std::min<double>(tokens, other.tokens);
    }
    return size;
  }
};

// The fullest GPU of a replica.
struct MemoryPlan {
  Bytes total;
  Bytes weights;
  Bytes activations;
  Bytes buffers;  // the CUDA context, graphs and communication
  Bytes kv;       // what the engine leaves for KV; negative if the rest does not fit
  KvFootprint footprint;
  // Where the engine splits its memory into fixed pools, `footprint` is what a request uses up of
  // them, and this is what it really caches.
  std::optional<KvFootprint> cached = {};
  int most_requests = 0;  // that a pool of recurrent states has room for; 0 without one
  Bytes overflow = {};    // working memory that does not fit, and is left out
  Bytes unreserved = {};  // graphs and buffers for which memory_fraction leaves no room

  Bytes fixed() const { return weights + activations + buffers; }
  // Of that many requests, those whose recurrent states have room.
  int seats_for(int requests) const {
    return most_requests > 0 ? std::min(requests, most_requests) : requests;
  }
  bool holds(double tokens) const { return kv >= footprint.of(tokens); }
};

// `pool` has its defaults filled in, and `model` is as served.
MemoryPlan plan_memory(const Scenario& scenario, const Model& model, const Pool& pool);

// The router's weights, with the deployment's head.
Matrix served_router(const Scenario& scenario, const Model& model);

std::string memory_table(const MemoryPlan& plan);

namespace detail {

// The fewest tokens of KV on a rank that are worth serving with; an assumption.
inline constexpr double kLeastKvTokens = 256;

// Fills in the weights and a request's footprint, in that pipeline stage.
void add_transformer_memory(const Scenario& scenario, const Model& model, const Pool& pool,
                            int stage, MemoryPlan& plan);

}  // namespace detail
}  // namespace moesim
