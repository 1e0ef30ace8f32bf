// A model's layers as its description gives them: a count, and patterns that repeat.
#pragma once

#include "models/model.hpp"

namespace moesim::detail {

inline constexpr int kMostLayers = 1024;

// Reads or writes Model::layers. When reading, the model's experts must have been read.
void describe_layers(Fields& fields, Model& model);

}  // namespace moesim::detail
