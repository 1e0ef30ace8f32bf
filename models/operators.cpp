#include "models/operators.hpp"

#include "core/error.hpp"
#include "models/attention/kind.hpp"

namespace moesim {
namespace {

// That of the operator of this kind in the model's full attention.
template <class Kind>
AttentionShape full_attention_shape(const Model& model, int tp) {
  for (const detail::Operator& each : detail::kFullAttention.build(model, tp).operators) {
    if (const auto* attention = std::get_if<Kind>(&each.kind)) return attention->shape;
  }
  invariant_broken("full attention lacks a kernel");
}

}  // namespace

std::vector<Matrix> attention_projections(const Model& model, Reach reach, int tp) {
  return detail::attention_of(model, {reach}, tp).projections();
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
  return full_attention_shape<detail::op::PrefillAttention>(model, tp);
}

AttentionShape decode_shape(const Model& model, int tp) {
  return full_attention_shape<detail::op::DecodeAttention>(model, tp);
}

Bytes kv_bytes_per_token(const Model& model, int tp) {
  return detail::kFullAttention.build(model, tp).cache.per_token;
}

}  // namespace moesim
