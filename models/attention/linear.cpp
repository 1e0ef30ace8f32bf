// Linear attention by Gated DeltaNet (Qwen3-Next, Qwen3.5): the delta rule, with one decay for each
// head.
#include "models/attention/recurrent.hpp"

namespace moesim::detail {
namespace {

// It projects to queries, keys, values and an output gate; then to a decay and a write strength for
// each head.
AttentionLayer linear_attention(const Model& model, int tp) {
  const LinearAttention& linear = model.linear;
  const WeightFormat format = model.precision.attention;
  const int heads = ceil_div(linear.value_heads, tp);
  return recurrent_attention(
      model, tp,
      {.kind = op::RecurrenceKind::kGatedDelta,
       .inputs = {{model.hidden, linear_conv_channels(model, tp) + heads * linear.value_dim,
                   format},
                  {model.hidden, 2 * heads, format}},
       // Two decay parameters a head, and the output's norm.
       .vector_parameters = 2.0 * heads + linear.value_dim});
}

}  // namespace

const AttentionKind kLinearAttention{"linear", missing_linear_shape, linear_attention};

}  // namespace moesim::detail
