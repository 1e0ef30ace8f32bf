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
  return {{model.hidden, (model.gated_ffns ? 2 : 1) * slice, model.precision.dense},
          {slice, model.hidden, model.precision.dense}};
}

Matrix router_matrix(const Model& model) { return {model.hidden, model.experts.count, {}}; }

Matrix output_head(const Model& model, int tp) {
  return {model.hidden, ceil_div(model.vocabulary, tp), {}};
}

ExpertShape expert_shape(const Model& model, int slices) {
  const Experts& experts = model.experts;
  return {detail::routed_hidden(model),
          ceil_div(experts.width, slices),
          experts.count,
          experts.top_k,
          model.precision.experts,
          model.gated_ffns};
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

std::vector<Matrix> detail::unrouted_ffn_matrices(const Model& model, const Layer& layer, int tp) {
  if (!layer.moe) return ffn_matrices(model, layer.ffn ? model.dense_width : 0, tp);
  std::vector<Matrix> matrices = ffn_matrices(model, model.experts.shared_width, tp);
  for (const Matrix& matrix : latent_projections(model)) matrices.push_back(matrix);
  return matrices;
}

std::vector<Matrix> detail::latent_projections(const Model& model) {
  const int latent = model.experts.latent;
  if (latent == 0) return {};
  return {{model.hidden, latent, model.precision.dense},
          {latent, model.hidden, model.precision.dense}};
}

int detail::blocks_of(const Layer& layer) {
  return (&attention_kind(layer) == &kNoAttention ? 0 : 1) + (layer.ffn || layer.moe ? 1 : 0);
}

}  // namespace moesim
