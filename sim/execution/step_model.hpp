#pragma once

#include <memory>
#include <span>
#include <vector>

#include "sim/execution/attention_times.hpp"
#include "sim/execution/step_time.hpp"
#include "sim/execution/token_times.hpp"
#include "sim/experts/stage.hpp"

namespace moesim {

// What the ranks of a replica are about to run.
struct StepPlan {
  std::span<const RankStep* const> ranks;
  int top_k = 0;
  double cached_routes = 0;  // the share of tokens that skip the router
};

struct StepOutcome {
  StepTime time;   // on the GPUs, through all pipeline stages
  Seconds host{};  // to schedule it
  LinkBytes sent;
  ExpertOutcome experts;  // summed over layers and passes
  int passes = 1;
  int tokens = 0;
  int prompt_tokens = 0;
  int requests = 0;
};

// Turns a planned step into time: a walk over the model's operators, in which a layer ends when
// its slowest rank does.
class StepModel {
 public:
  // `experts` is null for a dense model.
  StepModel(const StageSite& site, std::unique_ptr<ExpertStage> experts, Warnings& warnings);

  StepOutcome run(const StepPlan& plan, std::vector<LayerDetail>* detail);
  // From one pipeline stage to the next.
  Seconds hand_on(int tokens) const { return hand_on_fixed_ + hand_on_token_ * tokens; }

  ExpertStage* experts() const { return experts_.get(); }
  // Warns if the run's largest steps were beyond what the profile measured.
  void check_sizes(Warnings& warnings) const;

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
  void add_experts(const StepPlan& plan, StepOutcome& outcome, std::vector<LayerDetail>* detail);
  void overlap(const Shape& shape, StepOutcome& outcome);
  void add_drafting(const Shape& shape, StepOutcome& outcome);

  StageSite site_;
  AttentionTimes attention_;
  TokenTimes tokens_;
  std::unique_ptr<ExpertStage> experts_;
  int graph_tokens_;
  bool graphs_with_prompts_;
  Seconds hand_on_fixed_{};
  Seconds hand_on_token_{};
  Rng rng_;
  int most_decoders_ = 0;
  int most_prompt_tokens_ = 0;
  int most_rank_tokens_ = 0;
};

}  // namespace moesim
