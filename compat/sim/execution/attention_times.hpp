// Deprecated: a view of the step's evaluator (sim/execution/step_evaluator.hpp).
#pragma once

#include "sim/execution/step_evaluator.hpp"

namespace moesim {

// The attention kernels of one rank in one step, over all layers and without the projections.
class [[deprecated("StepCurve::parts() gives a step's times")]] AttentionTimes {
 public:
  AttentionTimes(const StageSite& site, Warnings& warnings)
      : evaluator_(site, detail::language_graph(*site.scenario, *site.model, *site.pool), {}, 1,
                   warnings) {}

  Seconds operator()(const RankStep& step) const {
    detail::RankLoad load;
    evaluator_.context_operators().measure(step, load);
    const auto terms = evaluator_.attention_of(load);
    return terms.prompts + terms.floor + terms.cache_reads + terms.rest_of_decodes;
  }
  void check_sizes(int requests, int tokens, Warnings& warnings) const {
    evaluator_.context_operators().check_sizes(requests, tokens, warnings);
  }

 private:
  detail::StepEvaluator evaluator_;
};

}  // namespace moesim
