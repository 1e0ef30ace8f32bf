// A step as data: a list of operators for each class of layer, built once for a layout.
// StepEvaluator (sim/execution/) times it, for the simulator and the planner alike.
#pragma once

#include <optional>
#include <vector>

#include "models/layer_operators.hpp"
#include "sim/scenario/scenario.hpp"

namespace moesim::detail {

// A layer's attention and its FFN are classes of their own, as any attention goes with any FFN.
struct LayerOperators {
  int layers = 1;
  std::vector<Operator> operators;
};

// A number of tokens on a rank, for steps without prompts and for steps with some.
struct TokenLimit {
  int decode = 0;
  int prompts = 0;

  int of(bool has_prompts) const { return has_prompts ? prompts : decode; }
};

// How the engine runs the operators.
struct StepRules {
  TokenLimit graphed;                    // the most that replay a CUDA graph
  bool pads_graphs = false;              // every rank to the same captured size
  std::optional<TokenLimit> dual_batch;  // the least, on every rank, for two microbatches
  int draft_tokens = 0;
  double drafter_size = 0;  // its layers / the model's
  int layers = 0;           // at each of which a graph with prompts is cut
};

struct StepGraph {
  std::vector<LayerOperators> classes;
  StepRules rules;
  Bytes hand_on;  // of a token, from each GPU to its peer in the next pipeline stage
  // Whether one ExpertStage sees all of a token's experts, and so can count them token by token.
  bool counts_experts_by_token = false;
};

// `pool` has its defaults, and `model` is as served.
StepGraph step_graph(const Scenario& scenario, const Model& model, const Pool& pool);

StepGraph language_graph(const Scenario& scenario, const Model& model, const Pool& pool);
StepGraph vision_graph(const VisionModel& vision, const Pool& pool);

}  // namespace moesim::detail
