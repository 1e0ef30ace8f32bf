#include "sim/execution/even_step.hpp"

#include "sim/scenario/modality.hpp"

namespace moesim::detail {
namespace {

class EvenRouting final : public ExpertRouting {
 public:
  explicit EvenRouting(std::span<const LayerTimer> stacks) : stacks_(stacks) {}

  ExpertOutcome route(int stack, const StepShape& shape) override {
    const int parts = shape.microbatches;
    return stacks_[stack].expected(ceil_div(shape.tokens, parts), ceil_div(shape.busiest, parts),
                                   shape.prompts, parts);
  }

 private:
  std::span<const LayerTimer> stacks_;
};

std::vector<LayerTimer> stack_timers(const StageSite& site, Warnings& warnings) {
  std::vector<LayerTimer> timers;
  for (const Scenario& stack : modality_of(*site.model).stack_scenarios(*site.scenario)) {
    const Model model = served_model(stack);
    StageSite own = site;
    own.scenario = &stack;
    own.model = &model;
    timers.emplace_back(own, ExpertLoad{}, warnings);
  }
  return timers;
}

std::vector<const LayerTimer*> addresses_of(const std::vector<LayerTimer>& timers) {
  std::vector<const LayerTimer*> addresses;
  addresses.reserve(timers.size());
  for (const LayerTimer& timer : timers) addresses.push_back(&timer);
  return addresses;
}

}  // namespace

EvenStep::EvenStep(const StageSite& site, int memo_slots, Warnings& warnings)
    : stacks_(stack_timers(site, warnings)),
      evaluator_(site, step_graph(*site.scenario, *site.model, *site.pool), addresses_of(stacks_),
                 memo_slots, warnings) {}

EvenStep EvenStep::alone(const Scenario& scenario, const Model& model, const Pool& pool,
                         int memo_slots, Warnings& warnings) {
  Cluster cluster = scenario.measured_cluster(pool);
  cluster.nodes = ceil_div(pool.replica_gpus(), cluster.node.gpus);
  const Topology topology({cluster});
  StageSite site{&scenario, &model, &pool, &profile_of(pool), &topology};
  for (int stage = 1; stage < pool.pp; ++stage)
    site.neighbours.push_back(stage * pool.stage_gpus());
  return {site, memo_slots, warnings};
}

StepOutcome EvenStep::operator()(std::span<const RankLoad> ranks) const {
  EvenRouting routing(stacks_);
  return evaluator_(ranks, routing);
}

}  // namespace moesim::detail
