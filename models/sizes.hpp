// A model's parameter counts, and the bytes of its weights and caches.
#pragma once

#include <cstdint>

#include "models/model.hpp"

namespace moesim {

// Without multi-token-prediction layers, vision towers and quantisation scales.
struct ParameterCounts {
  std::int64_t total = 0;
  std::int64_t active = 0;      // the total less the routed experts that a token does not choose
  std::int64_t per_expert = 0;  // one routed expert of one layer; of vision blocks, the mean
};

ParameterCounts count_parameters(const Model& model);

// As the checkpoint stores them, scales included.
Bytes weight_bytes(const Model& model);
// One GPU's part of a routed expert that is cut in `slices`.
Bytes expert_bytes(const Model& model, int slices);

// What a request holds over all layers, on one rank that has every head.
struct CacheSizes {
  Bytes per_token;                // while the request fits in the window
  Bytes per_token_beyond_window;  // only the full-attention layers keep growing
  Bytes fixed_state;  // recurrent states, and what compressed layers keep of recent tokens
};

CacheSizes cache_sizes(Model model, Dtype kv_dtype);

namespace detail {

// The matrices of a layer on one of `tp` GPUs, whatever its shape, but for its router and routed
// experts. Precision::size_factor is not applied.
Bytes layer_weight_bytes(const Model& model, const Layer& layer, int tp);

}  // namespace detail

}  // namespace moesim
