#include "models/operators.hpp"

namespace moesim {
namespace {

WeightFormat output_format(const Model& model) {
  return model.precision.attention_output.value_or(model.precision.attention);
}

std::vector<Matrix> grouped_projections(const Model& model, int tp) {
  const AttentionShape shape = prefill_shape(model, tp);
  const int queries = shape.heads * shape.qk_dim;
  const int gates = model.attention.output_gate ? queries : 0;
  return {{model.hidden, queries + gates + 2 * shape.kv_heads * shape.qk_dim,
           model.precision.attention},
          {queries, model.hidden, output_format(model)}};
}

std::vector<Matrix> latent_projections(const Model& model, int tp) {
  const Attention& attention = model.attention;
  const WeightFormat format = model.precision.attention;
  const int heads = ceil_div(attention.heads, tp);
  return {{model.hidden, attention.q_rank + attention.kv_rank + attention.rope_dim, format},
          {attention.q_rank > 0 ? attention.q_rank : model.hidden,
           heads * (attention.head_dim + attention.rope_dim), format},
          {attention.kv_rank, heads * (attention.head_dim + attention.value_dim), format},
          {heads * attention.value_dim, model.hidden, output_format(model)}};
}

// Queries, keys, values and an output gate; then a decay and a write strength for each head.
std::vector<Matrix> linear_projections(const Model& model, int tp) {
  const int value_heads = ceil_div(model.linear.value_heads, tp);
  const int values = value_heads * model.linear.value_dim;
  return {{model.hidden, linear_conv_channels(model, tp) + values, model.precision.attention},
          {model.hidden, 2 * value_heads, model.precision.attention},
          {values, model.hidden, output_format(model)}};
}

double linear_state_values(const Model& model, int tp) {
  const LinearAttention& linear = model.linear;
  return static_cast<double>(ceil_div(linear.value_heads, tp)) * linear.key_dim * linear.value_dim;
}

}  // namespace

std::vector<Matrix> attention_projections(const Model& model, Reach reach, int tp) {
  if (reach == Reach::kLinear) return linear_projections(model, tp);
  return model.attention.latent() ? latent_projections(model, tp) : grouped_projections(model, tp);
}

std::vector<Matrix> ffn_matrices(const Model& model, int width, int tp) {
  if (width == 0) return {};
  const int slice = ceil_div(width, tp);
  return {{model.hidden, 2 * slice, model.precision.dense},
          {slice, model.hidden, model.precision.dense}};
}

Matrix router_matrix(const Model& model) { return {model.hidden, model.experts.count, {}}; }

Matrix output_head(const Model& model, int tp) {
  return {model.hidden, ceil_div(model.vocabulary, tp), {}};
}

ExpertShape expert_shape(const Model& model, int slices) {
  const Experts& experts = model.experts;
  return {model.hidden, ceil_div(experts.width, slices), experts.count, experts.top_k,
          model.precision.experts};
}

AttentionShape prefill_shape(const Model& model, int tp) {
  const Attention& attention = model.attention;
  const bool latent = attention.latent();
  return {.latent = latent,
          .heads = ceil_div(attention.heads, tp),
          .kv_heads = ceil_div(latent ? attention.heads : attention.kv_heads, tp),
          .qk_dim = attention.head_dim + attention.rope_dim,
          .value_dim = latent ? attention.value_dim : attention.head_dim,
          .kv_dtype = model.precision.kv};
}

AttentionShape decode_shape(const Model& model, int tp) {
  AttentionShape shape = prefill_shape(model, tp);
  if (shape.latent) {
    shape.kv_heads = 1;
    shape.qk_dim = model.attention.kv_rank + model.attention.rope_dim;
    shape.value_dim = model.attention.kv_rank;
  }
  return shape;
}

// The latent serves as both key and value.
Bytes kv_bytes_per_token(const Model& model, int tp) {
  const AttentionShape shape = decode_shape(model, tp);
  return shape.kv_heads * (shape.qk_dim + (shape.latent ? 0 : shape.value_dim)) *
         bytes_of(shape.kv_dtype);
}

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

}  // namespace moesim
