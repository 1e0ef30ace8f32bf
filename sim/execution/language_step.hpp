#pragma once

#include "sim/execution/attention_times.hpp"
#include "sim/execution/step_model.hpp"
#include "sim/execution/token_times.hpp"

namespace moesim {

// A step of a transformer.
class LanguageStep final : public StepModel {
 public:
  LanguageStep(const StageSite& site, ExpertStages stages, Warnings& warnings);

  StepOutcome run(const StepPlan& plan, std::vector<LayerDetail>* detail) override;
  Seconds hand_on(int tokens) const override { return hand_on_fixed_ + hand_on_token_ * tokens; }
  void check_sizes(Warnings& warnings) const override;

 private:
  struct Shape {
    int busiest = 0;  // tokens of a rank
    int idlest = 0;
    int sampled = 0;   // the most tokens that a rank samples
    int requests = 0;  // the most that a rank has
    bool graphed = false;
  };

  Shape measure(const StepPlan& plan, StepOutcome& outcome);
  void add_ranks(const StepPlan& plan, const Shape& shape, StepOutcome& outcome);
  void overlap(const Shape& shape, StepOutcome& outcome);
  void add_drafting(const Shape& shape, StepOutcome& outcome);

  StageSite site_;
  AttentionTimes attention_;
  TokenTimes tokens_;
  Seconds hand_on_fixed_{};
  Seconds hand_on_token_{};
  Rng rng_;
  int most_decoders_ = 0;
  int most_prompt_tokens_ = 0;
  int most_rank_tokens_ = 0;
};

}  // namespace moesim
