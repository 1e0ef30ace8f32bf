#include "planning/search/step_curve.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>

#include "sim/execution/step_evaluator.hpp"
#include "sim/scenario/engine_features.hpp"
#include "sim/scenario/modality.hpp"

namespace moesim {
namespace {

// From here on, rounding to whole requests changes their number by less than 2%.
constexpr double kManyDecoders = 32;
// A search keeps thousands of curves, so each remembers little. A prime, as sizes are often round.
constexpr int kCurveMemoSlots = 127;
constexpr double kMostCount = 1 << 30;  // of tokens, so that sums fit an int

int nearest_count(double value) {
  return static_cast<int>(std::lround(std::min(value, kMostCount)));
}

class EvenRouting final : public detail::ExpertRouting {
 public:
  explicit EvenRouting(std::span<const LayerTimer> stacks) : stacks_(stacks) {}

  ExpertOutcome route(int stack, const detail::StepShape& shape) override {
    const int parts = shape.microbatches;
    return stacks_[stack].expected(ceil_div(shape.tokens, parts), ceil_div(shape.busiest, parts),
                                   shape.prompts, parts);
  }

 private:
  std::span<const LayerTimer> stacks_;
};

}  // namespace

class StepCurve::EvenStep {
 public:
  EvenStep(const StageSite& site, Warnings& doubts)
      : evaluator_(site, detail::step_graph(*site.scenario, *site.model, *site.pool),
                   kCurveMemoSlots, doubts),
        dp_(site.pool->dp),
        pp_(site.pool->pp),
        decode_tokens_(1 + site.scenario->deployment.draft_tokens()),
        overlaps_scheduling_(detail::PoolSetup(*site.scenario, *site.pool).overlaps_scheduling()) {
    for (const Scenario& stack : detail::modality_of(*site.model).stack_scenarios(*site.scenario)) {
      const Model model = served_model(stack);
      StageSite own = site;
      own.scenario = &stack;
      own.model = &model;
      stacks_.emplace_back(own, ExpertLoad{}, doubts);
    }
  }

  StepTime time(const Work& work, int decoders) const {
    const double others = std::max(0.0, work.all_prompt_tokens - work.prompt_tokens);
    std::array<detail::RankLoad, 2> ranks;
    fill(ranks[0], work, decoders, work.prompt_tokens);
    const bool alike = dp_ == 1 || work.prompt_tokens == 0;
    if (!alike) fill(ranks[1], work, decoders, others / (dp_ - 1));
    ranks[0].ranks = alike ? dp_ : 1;
    ranks[1].ranks = dp_ - 1;

    EvenRouting routing(stacks_);
    const std::lock_guard lock(memo_mutex_);
    StepOutcome outcome = evaluator_(std::span(ranks).first(alike ? 1 : 2), routing);
    outcome.time.overhead += outcome.unhidden_host(overlaps_scheduling_, pp_);
    outcome.time.communication += evaluator_.hand_on(outcome.tokens / dp_) * (pp_ - 1);
    return outcome.time;
  }

 private:
  // A step with a part of a prompt takes the average of that prompt's steps.
  void fill(detail::RankLoad& load, const Work& work, int decoders, double prompt_tokens) const {
    const int length = std::max(1, nearest_count(work.prompt_length));
    load.decoders = decoders;
    load.decode_tokens = decoders * decode_tokens_;
    load.prompt_tokens = nearest_count(prompt_tokens);
    load.prompts = ceil_div(load.prompt_tokens, length);
    load.cached_tokens = std::max(0, length - load.prompt_tokens) / 2.0;
    const auto masks = evaluator_.context_operators().masks();
    for (std::size_t i = 0; i < masks.size(); ++i) {
      load.keys[i] = 1.0 * decoders * masks[i].keys_read(nearest_count(work.context)).keys;
      load.pairs[i] = masks[i].pairs(length) * load.prompt_tokens / length;
    }
  }

  detail::StepEvaluator evaluator_;
  mutable std::mutex memo_mutex_;
  std::vector<LayerTimer> stacks_;
  int dp_;
  int pp_;
  int decode_tokens_;  // of a request
  bool overlaps_scheduling_;
};

StepCurve::StepCurve(const Scenario& scenario, const Model& model, const Pool& pool) {
  Cluster cluster = scenario.cluster;
  cluster.node = scenario.node_of(pool);
  cluster.nodes = ceil_div(pool.replica_gpus(), cluster.node.gpus);
  const Topology topology({cluster});
  StageSite site{&scenario, &model, &pool, &profile_of(pool), &topology};
  for (int stage = 1; stage < pool.pp; ++stage)
    site.neighbours.push_back(stage * pool.stage_gpus());
  Warnings doubts;  // the simulation repeats them
  step_ = std::make_shared<const EvenStep>(site, doubts);
}

// An average number of decoders is a mix of steps with the two nearest whole numbers.
StepTime StepCurve::parts(const Work& work) const {
  const double decoders =
      nearest_count(work.prompt_tokens) > 0 ? work.decoders : std::max(1.0, work.decoders);
  if (decoders >= kManyDecoders) return step_->time(work, nearest_count(decoders));
  const int fewer = static_cast<int>(decoders);
  const double more = decoders - fewer;
  StepTime time;
  time.add(step_->time(work, fewer), 1 - more);
  if (more > 0) time.add(step_->time(work, fewer + 1), more);
  return time;
}

}  // namespace moesim
