// Linear attention by Gated DeltaNet: a request keeps a state of fixed size and
// the inputs of a short convolution, and no KV cache.
#include "models/attention/kind.hpp"

namespace moesim {
namespace {

double linear_state_values(const Model& model, int tp) {
  const LinearAttention& linear = model.linear;
  return static_cast<double>(ceil_div(linear.value_heads, tp)) * linear.key_dim * linear.value_dim;
}

}  // namespace

int linear_conv_channels(const Model& model, int tp) {
  const LinearAttention& linear = model.linear;
  return 2 * ceil_div(linear.key_heads, tp) * linear.key_dim +
         ceil_div(linear.value_heads, tp) * linear.value_dim;
}

Bytes linear_state_bytes(const Model& model, int tp) {
  const double history = linear_conv_channels(model, tp) * (model.linear.conv_kernel - 1.0);
  return (linear_state_values(model, tp) + history) * bytes_of(Dtype::kBf16);
}

// The delta rule touches each state value four times: decay (1), read by the key (2), write (2)
// and read by the query (2).
Flops linear_flops_per_token(const Model& model, int tp) {
  return Flops{7 * linear_state_values(model, tp) +
               2.0 * linear_conv_channels(model, tp) * model.linear.conv_kernel};
}

namespace detail {
namespace {

// It projects to queries, keys, values and an output gate; then to a decay and a write strength for
// each head. Assumption: wherever the other layers' blocks hit, a stored state is found at no cost.
AttentionLayer linear_attention(const Model& model, int tp) {
  const LinearAttention& linear = model.linear;
  const WeightFormat format = model.precision.attention;
  const int heads = ceil_div(linear.value_heads, tp);
  const int values = heads * linear.value_dim;
  const int channels = linear_conv_channels(model, tp);
  const Bytes state = linear_state_bytes(model, tp);
  return {
      .operators = {gemm({model.hidden, channels + values, format}, Part::kAttention),
                    gemm({model.hidden, 2 * heads, format}, Part::kAttention),
                    small_kernels(6),  // assumed: the convolution, the gates and the output's norm
                    {.kind = op::Recurrence{state, linear_flops_per_token(model, tp)},
                     .part = Part::kAttention,
                     .launches = 1},
                    gemm({values, model.hidden, model.precision.attention_output_format()},
                         Part::kAttention)},
      .cache = {.state = state, .reuse_tokens = 1},
      // The convolution, two decay parameters a head, and the output's norm.
      .vector_parameters = 1.0 * channels * linear.conv_kernel + 2 * heads + linear.value_dim};
}

std::string_view missing_linear_shape(const Model& model) {
  return model.linear.key_heads > 0 ? "" : "linear_attention";
}

}  // namespace

const AttentionKind kLinearAttention{"linear", missing_linear_shape, linear_attention};

}  // namespace detail
}  // namespace moesim
