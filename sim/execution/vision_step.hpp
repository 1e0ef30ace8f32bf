#pragma once

#include "hardware/conv_times.hpp"
#include "sim/execution/step_model.hpp"

namespace moesim {

// One pass of a batch of images through a vision model.
class VisionStep final : public StepModel {
 public:
  // `experts_per_image` gets each step's mean, in units of the average chosen expert.
  VisionStep(const StageSite& site, const VisionModel& vision, ExpertStages stages,
             Histogram& experts_per_image, Warnings& warnings);

  StepOutcome run(const StepPlan& plan, std::vector<LayerDetail>* detail) override;

 private:
  void add_gathering(const VisionBlock& block, StepOutcome& outcome) const;

  StageSite site_;
  const VisionModel* vision_;
  ConvWork common_;  // all but the routed experts
  ConvTimer common_timer_;
  Collectives ranks_;
  double average_expert_;  // parameters
  Histogram* experts_per_image_;
};

}  // namespace moesim
