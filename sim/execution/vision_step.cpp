#include "sim/execution/vision_step.hpp"

#include <algorithm>

#include "models/sizes.hpp"

namespace moesim {

VisionStep::VisionStep(const StageSite& site, const VisionModel& vision, ExpertStages stages,
                       Histogram& experts_per_image, Warnings& warnings)
    : StepModel(std::move(stages)),
      site_(site),
      vision_(&vision),
      common_(common_work(vision)),
      common_timer_(site.gpu(), site.costs(), common_, warnings),
      ranks_(site.collectives(site.pool->dp)),
      average_expert_(static_cast<double>(count_parameters(*site.model).per_expert)),
      experts_per_image_(&experts_per_image) {}

StepOutcome VisionStep::run(const StepPlan& plan, std::vector<LayerDetail>* detail) {
  const EngineCosts& costs = site_.costs();
  StepOutcome outcome;
  StepTime& time = outcome.time;
  int busiest = 0;
  for (const RankStep* rank : plan.ranks) {
    busiest = std::max(busiest, rank->tokens());
    outcome.tokens += rank->tokens();
    time.dense += common_timer_(rank->tokens()) / site_.pool->dp;
  }
  outcome.requests = outcome.prompt_tokens = outcome.tokens;
  time.straggling = std::max(Seconds{}, common_timer_(busiest) - time.dense);

  double kernels = common_.kernels;
  double served = 0;
  for (std::size_t i = 0; i < stages().size(); ++i) {
    const ConvWork expert = expert_work(vision_->blocks[i]);
    const ExpertOutcome routed = add_experts(*stages()[i], plan, outcome, detail);
    if (!site_.pool->exchanges_tokens()) add_gathering(vision_->blocks[i], outcome);
    kernels += expert.kernels * routed.touched / site_.pool->ep;
    outcome.experts_read += routed.touched * expert.parameters / average_expert_;
    served += (routed.assignments.asked - routed.assignments.dropped) * expert.parameters /
              average_expert_;
  }
  experts_per_image_->add(served / outcome.tokens, outcome.tokens);

  if (busiest > site_.pool->graph_max_tokens) {
    time.overhead =
        std::max(Seconds{}, microseconds(costs.eager_kernel_us * kernels) - time.total());
  }
  time.overhead += costs.step(busiest);
  outcome.host = costs.host(busiest);
  return outcome;
}

void VisionStep::add_gathering(const VisionBlock& block, StepOutcome& outcome) const {
  const Bytes maps = bytes_of(Dtype::kBf16) * block.channels * block.pixels() * outcome.tokens;
  outcome.time.communication += gather_and_scatter(ranks_, site_.costs(), maps);
  outcome.sent.add(ring_bytes(ranks_, maps), 2);
}

}  // namespace moesim
