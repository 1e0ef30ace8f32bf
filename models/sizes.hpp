#pragma once

#include <cstdint>

#include "models/model.hpp"

namespace moesim {

// Without multi-token-prediction layers, vision towers and quantisation scales.
struct ParameterCounts {
  std::int64_t total = 0;
  std::int64_t active = 0;      // the total less the routed experts that a token does not choose
  std::int64_t per_expert = 0;  // one routed expert of one layer
};

ParameterCounts count_parameters(const Model& model);

}  // namespace moesim
