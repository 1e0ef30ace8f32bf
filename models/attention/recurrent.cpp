#include "models/attention/recurrent.hpp"

namespace moesim {
namespace {

double linear_state_values(const Model& model, int tp) {
  const LinearAttention& linear = model.linear;
  return static_cast<double>(ceil_div(linear.value_heads, tp)) * linear.key_dim * linear.value_dim;
}

// A state value is decayed (1 FLOP), written (2) and read by the query (2). The delta rule first
// reads it by the key as well (2).
Flops recurrence_flops(const Model& model, int tp, bool delta_rule) {
  return Flops{(delta_rule ? 7 : 5) * linear_state_values(model, tp) +
               2.0 * linear_conv_channels(model, tp) * model.linear.conv_kernel};
}

}  // namespace

int linear_conv_channels(const Model& model, int tp) {
  const LinearAttention& linear = model.linear;
  return 2 * ceil_div(linear.key_heads, tp) * linear.key_dim +
         ceil_div(linear.value_heads, tp) * linear.value_dim;
}

// The convolution's history has 16 bits, whatever the state has.
Bytes linear_state_bytes(const Model& model, int tp) {
  const double history = linear_conv_channels(model, tp) * (model.linear.conv_kernel - 1.0);
  return linear_state_values(model, tp) * Bytes{model.linear.fp32_state ? 4.0 : 2.0} +
         history * bytes_of(Dtype::kBf16);
}

Flops linear_flops_per_token(const Model& model, int tp) {
  return recurrence_flops(model, tp, true);
}

namespace detail {

AttentionLayer recurrent_attention(const Model& model, int tp, const RecurrentShape& shape) {
  const LinearAttention& linear = model.linear;
  const op::Recurrence recurrence{
      .state = linear_state_bytes(model, tp),
      .per_token = recurrence_flops(model, tp, shape.kind != op::RecurrenceKind::kMamba2),
      .kind = shape.kind,
      .key_heads = ceil_div(linear.key_heads, tp),
      .value_heads = ceil_div(linear.value_heads, tp),
      .key_dim = linear.key_dim,
      .value_dim = linear.value_dim};
  AttentionLayer layer{
      .cache = {.state = recurrence.state, .recurrent = true},
      .vector_parameters =
          shape.vector_parameters + 1.0 * linear_conv_channels(model, tp) * linear.conv_kernel};
  for (const Matrix& input : shape.inputs) layer.operators.push_back(gemm(input, Part::kAttention));
  layer.operators.push_back(small_kernels(5));  // assumed: the gates and the output's norm
  layer.operators.push_back({.kind = recurrence, .part = Part::kAttention, .launches = 2});
  layer.operators.push_back(gemm({recurrence.value_heads * linear.value_dim, model.hidden,
                                  model.precision.attention_output_format()},
                                 Part::kAttention));
  return layer;
}

std::string_view missing_linear_shape(const Model& model) {
  return model.linear.key_heads > 0 ? "" : "linear_attention";
}

}  // namespace detail
}  // namespace moesim
