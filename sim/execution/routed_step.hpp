// The simulator's step: a graph, timed on the scheduler's real requests, with their tokens routed.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "sim/execution/step_evaluator.hpp"
#include "sim/experts/stack.hpp"

namespace moesim::detail {

class RoutedStep : public StepModel, private ExpertRouting {
 public:
  // `mean_experts`, if any, gets for each step the experts that served its average token.
  RoutedStep(const StageSite& site, const StepGraph& graph, ExpertStages stages,
             Histogram* mean_experts, Warnings& warnings);

  StepOutcome run(const StepPlan& plan, std::vector<LayerDetail>* detail) override;
  Seconds hand_on(int tokens) const override { return evaluator_.hand_on(tokens); }
  void check_sizes(Warnings& warnings) const override;

 private:
  ExpertOutcome route(int stack, const StepShape& shape) override;

  StepEvaluator evaluator_;
  Histogram* mean_experts_;
  Rng rng_;
  std::vector<RankLoad> loads_;
  const StepPlan* plan_ = nullptr;  // these two are of the step being run
  std::vector<LayerDetail>* detail_ = nullptr;
  int most_decoders_ = 0;
  int most_prompt_tokens_ = 0;
  int most_rank_tokens_ = 0;
};

// With an ExpertStage for each of `stacks`. `experts_per_token` gets the experts that served each
// token, in units of the average chosen one.
std::shared_ptr<StepModel> make_step_model(const StageSite& site,
                                           const std::deque<ExpertStack>& stacks, Network& network,
                                           Histogram& experts_per_token, Warnings& warnings);

}  // namespace moesim::detail
