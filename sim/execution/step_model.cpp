#include "sim/execution/step_model.hpp"

#include "sim/experts/stack.hpp"

namespace moesim {

ExpertOutcome StepModel::route_microbatches(ExpertStage& stage, const StepPlan& plan,
                                            int microbatches, bool prompts,
                                            std::vector<LayerDetail>* detail) {
  const int top_k = top_k_at(stage.scenario(), plan.step);
  const auto run_part = [&](int part) {
    Pass pass{plan.ranks, part, microbatches, top_k, prompts};
    pass.replica = plan.replica;
    pass.count_tokens();
    return stage.run(pass, detail);
  };
  ExpertOutcome experts = run_part(0);
  for (int part = 1; part < microbatches; ++part) experts.add(run_part(part));
  return experts;
}

void StepModel::repeated(const StepPlan& plan, int times) {
  for (const auto& stage : stages_)
    stage->repeated({.ranks = plan.ranks, .replica = plan.replica}, times);
}

ExpertOutcome StepModel::add_experts(ExpertStage& stage, const StepPlan& plan, StepOutcome& outcome,
                                     std::vector<LayerDetail>* detail) {
  const ExpertOutcome experts =
      route_microbatches(stage, plan, outcome.passes, outcome.prompt_tokens > 0, detail);
  outcome.add_experts(experts);
  return experts;
}

}  // namespace moesim
