// Times a step from its graph. The simulator gives it what routing really did, and the planner what
// even routing would do; all else is the same code.
#pragma once

#include <span>
#include <vector>

#include "sim/execution/step_model.hpp"
#include "sim/step/context_operators.hpp"
#include "sim/step/graph.hpp"
#include "sim/step/token_operators.hpp"

namespace moesim::detail {

// A step over all its ranks.
struct StepShape {
  int ranks = 0;
  int tokens = 0;
  int busiest = 0;  // tokens of a rank
  int idlest = 0;
  int sampled = 0;   // the most tokens that a rank samples
  int requests = 0;  // the most that a rank has
  bool prompts = false;
  bool graphed = false;
  int microbatches = 1;
};

class ExpertRouting {
 public:
  virtual ~ExpertRouting() = default;
  // What the step comes to in that ExpertStack, summed over its layers and the microbatches.
  virtual ExpertOutcome route(int stack, const StepShape& shape) = 0;
};

// It keeps no reference to the site.
class StepEvaluator {
 public:
  // `memo_slots` is as for TokenOperators.
  StepEvaluator(const StageSite& site, const StepGraph& graph, int memo_slots, Warnings& warnings);

  // A layer ends when its slowest rank does.
  StepOutcome operator()(std::span<const RankLoad> ranks, ExpertRouting& routing) const;
  // From one pipeline stage to the next, of a rank with that many tokens.
  Seconds hand_on(int tokens) const { return hand_on_fixed_ + hand_on_token_ * tokens; }

  const TokenOperators& token_operators() const { return by_tokens_; }
  const ContextOperators& context_operators() const { return by_context_; }
  // Kernels that one microbatch launches, whatever its routing.
  double launches() const { return launches_; }

 private:
  void add(const PlacedOperator& placed);
  void time_hand_on(const StageSite& site, Bytes per_token);

  StepShape shape_of(std::span<const RankLoad> ranks, StepOutcome& outcome) const;
  void add_ranks(std::span<const RankLoad> ranks, const StepShape& shape,
                 StepOutcome& outcome) const;
  Seconds overlapped(const StepShape& shape, const StepOutcome& outcome) const;
  void add_drafting(const StepShape& shape, StepOutcome& outcome) const;

  StepRules rules_;
  EngineCosts costs_;
  TokenOperators by_tokens_;
  ContextOperators by_context_;
  std::vector<op::RoutedExperts> by_routing_;
  double launches_ = 0;
  Seconds hand_on_fixed_{};
  Seconds hand_on_token_{};
};

}  // namespace moesim::detail
