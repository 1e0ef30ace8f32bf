#include "models/sizes.hpp"

#include <algorithm>

#include "models/attention/kind.hpp"
#include "models/operators.hpp"

namespace moesim {
namespace {

struct WeightTally {
  double parameters = 0;
  Bytes bytes;

  void add(double count, WeightFormat format = {}) {
    parameters += count;
    bytes += count * bytes_per_weight(format);
  }
  void add(const std::vector<Matrix>& matrices) {
    for (const Matrix& matrix : matrices) add(matrix.parameters(), matrix.format);
  }
};

double norm_parameters(const Model& model) { return model.hidden * (model.norm_bias ? 2.0 : 1.0); }

WeightTally expert_weights(const Model& model) {
  const ExpertShape shape = expert_shape(model, 1);
  WeightTally tally;
  tally.add(shape.parameters(), shape.format);
  if (model.experts.biases) tally.add((shape.matrices() - 1) * shape.width + shape.hidden);
  return tally;
}

// The routers and routed experts of all layers, and the vectors that go with them.
void add_routed(WeightTally& tally, const Model& model) {
  const Experts& experts = model.experts;
  const double layers = model.moe_layers();
  const WeightTally expert = expert_weights(model);
  tally.parameters += layers * experts.count * expert.parameters;
  tally.bytes += layers * experts.count * expert.bytes;
  tally.add(layers * router_matrix(model).parameters());
  if (experts.biases) tally.add(layers * experts.count);
  if (experts.output_scales) tally.add(layers * experts.count);
  if (experts.selection_bias)
    tally.add(std::max(0.0, layers - experts.hash_layers) * experts.count);
  if (experts.shared_gate) tally.add(layers * model.hidden);
  if (experts.latent_norm) tally.add(layers * experts.latent);
}

// What mixes the residual into a block's input, or into the output head's. From n streams,
// hyper-connections compute n weights for that input; around a block also n for its output, and
// n x n between the streams. Each weight has a bias, and each of the three sets a scale. Attention
// residuals have a query and a norm.
double mixing_parameters(const Model& model, bool block) {
  const double streams = model.residual_streams;
  const double weights = block ? (2 + streams) * streams : streams;
  return (streams > 1 ? weights * (streams * model.hidden + 1) + (block ? 3 : 1) : 0) +
         (model.residual_block > 0 ? 2.0 * model.hidden : 0);
}

WeightTally layer_matrices(const Model& model, const Layer& layer, int tp) {
  WeightTally tally;
  tally.add(detail::attention_of(model, layer, tp).projections());
  tally.add(detail::unrouted_ffn_matrices(model, layer, tp));
  tally.add(detail::blocks_of(layer) * mixing_parameters(model, true));
  return tally;
}

WeightTally all_weights(const Model& model) {
  WeightTally tally;
  if (model.vision) {
    tally.add(model.vision->backbone.parameters + whole_blocks(*model.vision).parameters);
    return tally;
  }
  tally.add(output_head(model, 1).parameters() * (model.tied_embeddings ? 1 : 2));
  tally.add(norm_parameters(model) + (model.head_bias ? model.vocabulary : 0));
  tally.add(mixing_parameters(model, false));
  for (const auto& [layer, count] : detail::layer_classes(model.layers)) {
    WeightTally one = layer_matrices(model, layer, 1);
    one.add((detail::blocks_of(layer) + model.extra_norms) * norm_parameters(model));
    one.add(detail::attention_of(model, layer, 1).vector_parameters);
    tally.parameters += count * one.parameters;
    tally.bytes += count * one.bytes;
  }
  add_routed(tally, model);
  return tally;
}

}  // namespace

ParameterCounts count_parameters(const Model& model) {
  const auto total = static_cast<std::int64_t>(all_weights(model).parameters);
  if (model.vision) {
    ConvWork chosen;
    double choices = 0;
    for (const VisionBlock& block : model.vision->blocks) {
      chosen.add(expert_work(block), block.top_k);
      choices += block.top_k;
    }
    const double active =
        model.vision->backbone.parameters + active_blocks(*model.vision).parameters;
    return {total, static_cast<std::int64_t>(active),
            static_cast<std::int64_t>(chosen.parameters / choices)};
  }
  const auto per_expert = static_cast<std::int64_t>(expert_weights(model).parameters);
  const std::int64_t unchosen = model.experts.count - model.experts.top_k;
  return {total, total - model.moe_layers() * unchosen * per_expert, per_expert};
}

Bytes weight_bytes(const Model& model) {
  return all_weights(model).bytes * model.precision.size_factor;
}

Bytes expert_bytes(const Model& model, int slices) {
  if (!model.vision) return expert_shape(model, slices).bytes();
  return bytes_of(Dtype::kBf16) * static_cast<double>(count_parameters(model).per_expert) / slices;
}

CacheSizes cache_sizes(Model model, Dtype kv_dtype) {
  if (model.vision) return {};
  model.precision.kv = kv_dtype;
  CacheSizes sizes;
  for (const auto& [layer, count] : detail::attention_classes(model)) {
    const detail::AttentionCache cache = detail::attention_of(model, layer, 1).cache;
    sizes.per_token += count * cache.per_token;
    if (cache.window == 0) sizes.per_token_beyond_window += count * cache.per_token;
    sizes.fixed_state += count * cache.state;
  }
  return sizes;
}

Bytes detail::layer_weight_bytes(const Model& model, const Layer& layer, int tp) {
  return layer_matrices(model, layer, tp).bytes;
}

}  // namespace moesim
