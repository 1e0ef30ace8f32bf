// Deprecated: a view of the step's evaluator (sim/execution/step_evaluator.hpp).
#pragma once

#include "sim/execution/step_evaluator.hpp"

namespace moesim {

// The attention kernels of one rank in one step, over all layers and without the projections.
class [[deprecated("StepCurve::parts() gives a step's times")]] AttentionTimes {
 public:
  AttentionTimes(const StageSite& site, Warnings& warnings)
      : operators_(
            detail::StepEvaluator(
                site, detail::language_graph(*site.scenario, *site.model, *site.pool), 1, warnings)
                .context_operators()) {}

  Seconds operator()(const RankStep& step) const {
    detail::RankLoad load;
    operators_.measure(step, load);
    return operators_(load);
  }
  void check_sizes(int requests, int tokens, Warnings& warnings) const {
    operators_.check_sizes(requests, tokens, warnings);
  }

 private:
  detail::ContextOperators operators_;
};

}  // namespace moesim
