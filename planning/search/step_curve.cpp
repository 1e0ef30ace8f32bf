#include "planning/search/step_curve.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>

#include "sim/execution/even_step.hpp"
#include "sim/scenario/engine_features.hpp"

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

}  // namespace

class StepCurve::EvenStep {
 public:
  EvenStep(const Scenario& scenario, const Model& model, const Pool& pool, Warnings& doubts)
      : step_(detail::EvenStep::alone(scenario, model, pool, kCurveMemoSlots, doubts)),
        dp_(pool.dp),
        pp_(pool.pp),
        decode_tokens_(1 + scenario.deployment.draft_tokens()),
        overlaps_scheduling_(detail::PoolSetup(scenario, pool).overlaps_scheduling()) {}

  StepTime time(const Work& work, int decoders) const {
    const double others = std::max(0.0, work.all_prompt_tokens - work.prompt_tokens);
    std::array<detail::RankLoad, 2> ranks;
    fill(ranks[0], work, decoders, work.prompt_tokens);
    const bool alike = dp_ == 1 || work.prompt_tokens == 0;
    if (!alike) fill(ranks[1], work, decoders, others / (dp_ - 1));
    ranks[0].ranks = alike ? dp_ : 1;
    ranks[1].ranks = dp_ - 1;

    const std::lock_guard lock(memo_mutex_);
    StepOutcome outcome = step_(std::span(ranks).first(alike ? 1 : 2));
    outcome.time.overhead += outcome.unhidden_host(overlaps_scheduling_, pp_);
    outcome.time.communication += step_.evaluator().hand_on(outcome.tokens / dp_) * (pp_ - 1);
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
    const auto masks = step_.evaluator().context_operators().masks();
    for (std::size_t i = 0; i < masks.size(); ++i) {
      load.keys[i] = 1.0 * decoders * masks[i].keys_read(nearest_count(work.context)).keys;
      load.pairs[i] = masks[i].pairs(length) * load.prompt_tokens / length;
    }
  }

  detail::EvenStep step_;
  mutable std::mutex memo_mutex_;
  int dp_;
  int pp_;
  int decode_tokens_;  // of a request
  bool overlaps_scheduling_;
};

StepCurve::StepCurve(const Scenario& scenario, const Model& model, const Pool& pool) {
  Warnings doubts;  // the simulation repeats them
  step_ = std::make_shared<const EvenStep>(scenario, model, pool, doubts);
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
