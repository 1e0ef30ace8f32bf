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

// For work on the host that runs beside the GPU's, so that the longer of the two sets the time. The
// terms keep their sum, and the host's gets a share that rises smoothly as it comes to lead.
void share_with_host(term::Index host_term, Seconds host, Seconds gpu, StepTerms& terms);

// It keeps no reference to the site.
class StepEvaluator {
 public:
  // `stacks` has the timer of each ExpertStack. `memo_slots` is as for TokenOperators.
  StepEvaluator(const StageSite& site, const StepGraph& graph,
                std::span<const LayerTimer* const> stacks, int memo_slots, Warnings& warnings);

  // A layer ends when its slowest rank does.
  StepOutcome operator()(std::span<const RankLoad> ranks, ExpertRouting& routing) const;
  // From one pipeline stage to the next, of a rank with that many tokens.
  Seconds hand_on(int tokens) const { return hand_on_fixed_ + hand_on_token_ * tokens; }

  // A rank's attention kernels over all layers, without the projections.
  struct AttentionTerms {
    Seconds prompts{};
    Seconds floor{};
    Seconds cache_reads{};
    Seconds rest_of_decodes{};
  };
  AttentionTerms attention_of(const RankLoad& rank) const;

  const TokenOperators& token_operators() const { return by_tokens_; }
  const ContextOperators& context_operators() const { return by_context_; }
  // Kernels that one microbatch launches, whatever its routing.
  double launches() const { return launches_; }

 private:
  // A stack's time over all its layers, divided for the terms.
  struct StackBase {
    Seconds floor{};
    Seconds latency{};
    Seconds per_expert{};  // that has work in a layer, to read it
  };

  void add(const PlacedOperator& placed);
  void time_bases(const StageSite& site, std::span<const LayerTimer* const> stacks);
  void time_hand_on(const StageSite& site, Bytes per_token);

  StepShape shape_of(std::span<const RankLoad> ranks, StepOutcome& outcome) const;
  void add_ranks(std::span<const RankLoad> ranks, const StepShape& shape,
                 StepOutcome& outcome) const;
  void add_context_exchange(std::span<const RankLoad> ranks, StepOutcome& outcome) const;
  void apply_factors(const StackBase& base, int passes, ExpertOutcome& experts,
                     StepTerms& terms) const;
  void add_launches(double launches, StepOutcome& outcome) const;
  Seconds overlapped(const StepShape& shape, const StepOutcome& outcome) const;
  void add_drafting(const StepShape& shape, StepOutcome& outcome) const;

  StepRules rules_;
  EngineCosts costs_;
  TermValues factors_;
  TokenOperators by_tokens_;
  ContextOperators by_context_;
  std::vector<op::RoutedExperts> by_routing_;
  std::vector<StackBase> stacks_;
  Seconds decode_floor_{};
  double launches_ = 0;
  Seconds hand_on_fixed_{};
  Seconds hand_on_token_{};
};

}  // namespace moesim::detail
