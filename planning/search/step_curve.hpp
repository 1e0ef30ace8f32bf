// A replica's step time without a simulation: the simulator's own graph and evaluator, with even
// routing. Experts are evenly loaded, so no rank waits for another's.
#pragma once

#include <memory>

#include "hardware/kernel_times.hpp"
#include "sim/execution/step_time.hpp"
#include "sim/scenario/scenario.hpp"

namespace moesim {

// Threads may share one. It keeps no reference to its arguments.
class StepCurve {
 public:
  // `pool` has its defaults and its profile, and `model` is as served.
  StepCurve(const Scenario& scenario, const Model& model, const Pool& pool);

  struct Work {
    double decoders = 0;       // of each rank
    double context = 0;        // tokens of each of those
    double prompt_tokens = 0;  // of the busiest rank
    double all_prompt_tokens = 0;
    double prompt_length = 0;
  };
  // Through all pipeline stages, when steps follow each other without a pause.
  StepTime parts(const Work& work) const;
  Seconds operator()(const Work& work) const { return parts(work).total(); }

 private:
  class EvenStep;
  std::shared_ptr<const EvenStep> step_;
};

}  // namespace moesim
