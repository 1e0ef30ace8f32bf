// A pool's step if every expert were as likely as any other. It needs no simulation.
#pragma once

#include <vector>

#include "sim/execution/step_evaluator.hpp"

namespace moesim::detail {

// It keeps no reference to the site.
class EvenStep {
 public:
  EvenStep(const StageSite& site, int memo_slots, Warnings& warnings);
  // For a replica on a cluster of its own. `model` is as served.
  static EvenStep alone(const Scenario& scenario, const Model& model, const Pool& pool,
                        int memo_slots, Warnings& warnings);

  StepOutcome operator()(std::span<const RankLoad> ranks) const;
  const StepEvaluator& evaluator() const { return evaluator_; }

 private:
  std::vector<LayerTimer> stacks_;
  StepEvaluator evaluator_;
};

}  // namespace moesim::detail
