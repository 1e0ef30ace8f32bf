#include "sim/execution/step_model.hpp"

#include "sim/experts/stack.hpp"

namespace moesim {

ExpertOutcome StepModel::add_experts(ExpertStage& stage, const StepPlan& plan, StepOutcome& outcome,
                                     std::vector<LayerDetail>* detail) {
  const int top_k = top_k_at(stage.scenario(), plan.step);
  const auto run_part = [&](int part) {
    Pass pass{plan.ranks, part, outcome.passes, top_k, outcome.prompt_tokens > 0};
    pass.count_tokens();
    return stage.run(pass, detail);
  };
  ExpertOutcome experts = run_part(0);
  if (outcome.passes > 1) experts.add(run_part(1));

  StepTime& time = outcome.time;
  time.experts += experts.time.average;
  time.straggling += experts.time.slowest - experts.time.average;
  time.communication += experts.time.exchange;
  time.loading += experts.time.loading;
  outcome.sent.add(experts.time.sent);
  outcome.experts.add(experts);
  return experts;
}

}  // namespace moesim
