// Mamba-2 (Nemotron-H, Nemotron-3): a state-space layer. As linear attention, its B and C are the
// keys and queries that a group of heads shares, and x the values.
#include "models/attention/recurrent.hpp"

namespace moesim::detail {
namespace {

// One projection gives x, B and C, an output gate, and a time step for each head.
AttentionLayer mamba2_attention(const Model& model, int tp) {
  const int heads = ceil_div(model.linear.value_heads, tp);
  const int values = heads * model.linear.value_dim;
  const int channels = linear_conv_channels(model, tp);
  return recurrent_attention(
      model, tp,
      {.kind = op::RecurrenceKind::kMamba2,
       .inputs = {{model.hidden, channels + values + heads, model.precision.attention}},
       // The convolution's biases; A, D and the time step's bias; the output's norm.
       .vector_parameters = channels + 3.0 * heads + values});
}

}  // namespace

const AttentionKind kMamba2Attention{"mamba2", missing_linear_shape, mamba2_attention};

}  // namespace moesim::detail
