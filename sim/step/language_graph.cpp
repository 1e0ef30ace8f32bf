// The step of a transformer.
#include <algorithm>

#include "models/attention/kind.hpp"
#include "sim/scenario/memory.hpp"
#include "sim/step/graph.hpp"

namespace moesim::detail {
namespace {

// vLLM's least tokens on a rank for dual-batch overlap.
constexpr TokenLimit kDualBatchTokens{.decode = 32, .prompts = 512};

// An MoE layer's kernels besides its two GEMMs: top-k, sorting, the activation and the sum.
constexpr int kExpertKernels = 4;

// Passes over a hidden state that op::SmallKernels stands for: two norms that each read and write
// it and the residual.
constexpr double kUsualPasses = 8;

Bytes hidden_state(const Model& model) { return model.hidden * bytes_of(Dtype::kBf16); }

// On several GPUs, attention and the FFN each launch one collective.
double collective_launches(const Pool& pool) { return pool.stage_gpus() > 1 ? 1 : 0; }

Operator sum_shards(const Model& model, const Pool& pool, Stream stream = Stream::kMain) {
  return {.kind = op::AllReduce{hidden_state(model)},
          .group = Group::kTensorParallel,
          .stream = stream,
          .launches = collective_launches(pool)};
}

Bytes routed_state(const Model& model) { return routed_hidden(model) * bytes_of(Dtype::kBf16); }

// The norm and the residual of each of a layer's blocks, and what mixes residuals there.
void add_residuals(std::vector<Operator>& operators, const Model& model, int blocks) {
  operators.push_back(
      small_kernels(blocks + model.extra_norms, blocks / 2.0 * hidden_state(model)));
  for (int site = 0; site < blocks && model.residual_streams > 1; ++site) {
    // Assumed: one kernel finds the weights, one mixes before the block, and one after it.
    operators.push_back(
        {.kind = op::HyperConnection{model.hidden, model.residual_streams}, .launches = 3});
  }
  if (model.residual_block == 0) return;
  // Attention residuals read the embedding and every earlier block of layers: on average, half.
  const double sources = 1 + ceil_div<int>(std::ssize(model.layers), model.residual_block) / 2.0;
  operators.push_back(small_kernels(blocks, blocks * sources / kUsualPasses * hidden_state(model)));
}

// Before an exchange of tokens the all-reduce is split in two: a reduce-scatter before the experts,
// and an all-gather after them.
std::vector<Operator> attention_operators(const Model& model, const Pool& pool, const Layer& layer,
                                          int draft_tokens) {
  std::vector<Operator> operators = attention_of(model, layer, pool.tp, pool.cp).operators;
  const bool attends = !operators.empty();
  for (Operator& each : operators) {  // draft tokens are more queries over the same cache
    auto* decode = std::get_if<op::DecodeAttention>(&each.kind);
    if (decode != nullptr) decode->shape.heads *= 1 + draft_tokens;
  }
  add_residuals(operators, model, blocks_of(layer));
  if (attends) operators.push_back(sum_shards(model, pool));
  return operators;
}

std::vector<Operator> dense_ffn_operators(const Model& model, const Pool& pool) {
  // The activation reads a gate and a value, and writes one.
  const Bytes moved = 3 * ceil_div(model.dense_width, pool.tp) * bytes_of(Dtype::kBf16);
  std::vector<Operator> operators{small_kernels(1, {}, moved)};
  for (const Matrix& matrix : ffn_matrices(model, model.dense_width, pool.tp)) {
    operators.push_back(gemm(matrix, Part::kDense));
  }
  operators.push_back(sum_shards(model, pool));
  return operators;
}

std::vector<Operator> moe_operators(const Scenario& scenario, const Model& model,
                                    const Pool& pool) {
  std::vector<Operator> operators;
  const Stream shared = pool.shared_expert_overlap ? Stream::kSharedExpert : Stream::kMain;
  for (const Matrix& matrix : ffn_matrices(model, model.experts.shared_width, pool.tp)) {
    operators.push_back(gemm(matrix, Part::kDense, shared));
  }
  // The shared expert's activation, and adding its output.
  if (model.experts.shared_width > 0) operators.push_back(small_kernels(2));
  for (Operator& each : operators) each.of_shared_expert = true;
  for (const Matrix& matrix : latent_projections(model)) {
    operators.push_back(gemm(matrix, Part::kDense));
  }
  if (model.experts.latent_norm) operators.push_back(small_kernels(1));

  const Matrix router = served_router(scenario, model);
  operators.push_back(scenario.deployment.router.location == RouterLocation::kExpertGpus
                          ? gemm(router, Part::kRouter)
                          : Operator{op::RemoteRouter{router, hidden_state(model)}, Part::kRouter});

  operators.push_back({.kind = op::RoutedExperts{},
                       .group = Group::kStage,
                       .stream = Stream::kExpertTraffic,
                       .launches = kExpertKernels + 2.0 * gemm_launches(model.precision.experts)});
  if (pool.exchanges_tokens()) {
    operators.back().launches += collective_launches(pool);
  } else if (pool.dp > 1) {
    operators.push_back({.kind = op::GatherScatter{routed_state(model)},
                         .group = Group::kStage,
                         .stream = Stream::kExpertTraffic,
                         .launches = collective_launches(pool)});
  } else {
    operators.push_back(sum_shards(model, pool, Stream::kExpertTraffic));
    if (model.experts.latent_norm) {  // it needs the experts' sum apart from the shared expert's
      std::get<op::AllReduce>(operators.back().kind).per_token += routed_state(model);
    }
  }
  return operators;
}

StepRules language_rules(const Deployment& deployment, const Model& model, const Pool& pool) {
  StepRules rules{
      .graphed = {deployment.graph_tokens(pool, false), deployment.graph_tokens(pool, true)},
      .pads_graphs = true,
      .layers = static_cast<int>(model.layers.size())};
  if (pool.dual_batch_overlap) rules.dual_batch = kDualBatchTokens;
  if (const auto& speculation = deployment.speculative) {
    rules.draft_tokens = speculation->tokens;
    rules.drafter_size = speculation->draft_layers / static_cast<double>(model.layers.size());
  }
  return rules;
}

}  // namespace

// Between stages each GPU sends its share of the hidden state and of the residual, or of all
// the residual streams.
StepGraph language_graph(const Scenario& scenario, const Model& model, const Pool& pool) {
  StepGraph graph{.rules = language_rules(scenario.deployment, model, pool),
                  .hand_on = std::max(2, model.residual_streams) * hidden_state(model) / pool.tp,
                  .counts_experts_by_token = true};
  for (const auto& [layer, count] : attention_classes(model)) {
    graph.classes.push_back(
        {count, attention_operators(model, pool, layer, graph.rules.draft_tokens)});
  }
  const int moe_layers = model.moe_layers();
  const int dense_layers = model.dense_layers();
  if (dense_layers > 0) graph.classes.push_back({dense_layers, dense_ffn_operators(model, pool)});
  if (moe_layers > 0) graph.classes.push_back({moe_layers, moe_operators(scenario, model, pool)});
  graph.classes.push_back({1, {gemm(output_head(model, pool.tp), Part::kHead)}});
  return graph;
}

}  // namespace moesim::detail
