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
  double corrections_factor() const override;

 private:
  void keep_example();
  ExpertOutcome route(int stack, const StepShape& shape) override;

  StageSite site_;
  StepEvaluator evaluator_;
  Histogram* mean_experts_;
  Rng rng_;
  std::vector<RankLoad> loads_;
  const StepPlan* plan_ = nullptr;  // these two are of the step being run
  std::vector<LayerDetail>* detail_ = nullptr;
  std::vector<std::vector<RankLoad>> examples_;  // one step in every `example_stride_`
  std::int64_t example_stride_ = 1;
  std::int64_t steps_ = 0;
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
