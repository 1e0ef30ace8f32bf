#include "models/sizes.hpp"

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
  WeightTally tally;
  tally.add(3.0 * model.hidden * model.experts.width, model.precision.experts);
  if (model.experts.biases) tally.add(2 * model.experts.width + model.hidden);
  return tally;
}

void add_moe_block(WeightTally& tally, const Model& model) {
  const Experts& experts = model.experts;
  const WeightTally expert = expert_weights(model);
  tally.parameters += experts.count * expert.parameters;
  tally.bytes += experts.count * expert.bytes;
  tally.add({router_matrix(model)});
  tally.add(ffn_matrices(model, experts.shared_width, 1));
  if (experts.biases) tally.add(experts.count);
  if (experts.selection_bias) tally.add(experts.count);
  if (experts.shared_gate) tally.add(model.hidden);
}

WeightTally all_weights(const Model& model) {
  WeightTally tally;
  if (model.vision) {
    tally.add(model.vision->backbone.parameters + whole_blocks(*model.vision).parameters);
    return tally;
  }
  tally.add(output_head(model, 1).parameters() * (model.tied_embeddings ? 1 : 2));
  tally.add(norm_parameters(model) + (model.head_bias ? model.vocabulary : 0));
  for (const Layer& layer : model.layers) {
    tally.add(2 * norm_parameters(model));
    const detail::AttentionLayer attention = detail::attention_of(model, layer, 1);
    tally.add(attention.projections());
    tally.add(attention.vector_parameters);
    if (layer.moe) {
      add_moe_block(tally, model);
    } else {
      tally.add(ffn_matrices(model, model.dense_width, 1));
    }
  }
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

Bytes weight_bytes(const Model& model) { return all_weights(model).bytes; }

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

}  // namespace moesim
