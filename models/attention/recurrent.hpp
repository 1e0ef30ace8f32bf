// What the recurrent kinds have in common: a request keeps a state of fixed size and the last
// inputs of a short convolution, and no KV cache.
#pragma once

#include <string_view>
#include <vector>

#include "models/attention/kind.hpp"

namespace moesim::detail {

struct RecurrentShape {
  op::RecurrenceKind kind = op::RecurrenceKind::kGatedDelta;
  std::vector<Matrix> inputs;    // all projections but the output's
  double vector_parameters = 0;  // besides the convolution's weights
};

AttentionLayer recurrent_attention(const Model& model, int tp, const RecurrentShape& shape);
std::string_view missing_linear_shape(const Model& model);

}  // namespace moesim::detail
