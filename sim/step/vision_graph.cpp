// The step of a vision model: one pass of a batch of images, each of which counts as a token.
#include "models/sizes.hpp"
#include "sim/step/graph.hpp"

namespace moesim::detail {

StepGraph vision_graph(const VisionModel& vision, const Pool& pool) {
  const int graphed = pool.graph_max_tokens.value_or(0);
  const ConvWork common = common_work(vision);
  StepGraph graph{
      .classes = {{1, {{.kind = op::Convolutions{common}, .launches = common.kernels}}}},
      .rules = {.graphed = {graphed, graphed}}};
  const auto average_expert =
      static_cast<double>(count_parameters(vision_model({}, vision)).per_expert);
  int stack = 0;
  for (const VisionBlock& block : vision.blocks) {
    const ConvWork expert = expert_work(block);
    std::vector<Operator>& operators = graph.classes.emplace_back().operators;
    operators.push_back({.kind = op::RoutedExperts{stack++, expert.parameters / average_expert,
                                                   expert.kernels / pool.ep},
                         .group = Group::kStage});
    if (pool.exchanges_tokens()) continue;
    operators.push_back(
        {.kind = op::GatherScatter{bytes_of(Dtype::kBf16) * block.channels * block.pixels()},
         .group = Group::kStage});
  }
  return graph;
}

}  // namespace moesim::detail
