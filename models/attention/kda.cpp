// Kimi Delta Attention (Kimi Linear, Kimi-K3): the delta rule, with a decay for each channel of a
// key.
#include "models/attention/recurrent.hpp"

namespace moesim::detail {
namespace {

// One projection gives queries, keys, values and a write strength for each head. The decays, and
// the output gate unless it has full rank, pass through the size of one head on their way.
AttentionLayer kda_attention(const Model& model, int tp) {
  const LinearAttention& linear = model.linear;
  const WeightFormat format = model.precision.attention;
  const int heads = ceil_div(linear.value_heads, tp);
  const int decays = heads * linear.key_dim;
  const int values = heads * linear.value_dim;
  const int gate = linear.full_rank_gate ? values : linear.value_dim;
  RecurrentShape shape{
      .kind = op::RecurrenceKind::kKda,
      .inputs = {{model.hidden, linear_conv_channels(model, tp) + heads + linear.key_dim + gate,
                  format},
                 {linear.key_dim, decays, format}},
      // The decays' biases, their rate for each head, and the output's norm.
      .vector_parameters = 1.0 * decays + heads + linear.value_dim};
  if (!linear.full_rank_gate) shape.inputs.push_back({linear.value_dim, values, format});
  return recurrent_attention(model, tp, shape);
}

}  // namespace

const AttentionKind kKdaAttention{"kda", missing_linear_shape, kda_attention};

}  // namespace moesim::detail
