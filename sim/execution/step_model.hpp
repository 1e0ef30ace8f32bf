// What a replica asks of the model that times its steps, and what it gets back.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "sim/evidence/terms.hpp"
#include "sim/execution/step_time.hpp"
#include "sim/experts/stage.hpp"

namespace moesim {

// What the ranks of a replica are about to run.
struct StepPlan {
  std::span<const RankStep* const> ranks;
  std::int64_t step = 0;     // of the replica, from 0
  double cached_routes = 0;  // the share of tokens that skip the router
  int replica = 0;
};

struct StepOutcome {
  StepTime time;   // on the GPUs, through all pipeline stages
  Seconds host{};  // to schedule it
  LinkBytes sent;
  ExpertOutcome experts;    // summed over layers and passes
  double experts_read = 0;  // in a pass, in units of the average chosen expert
  int passes = 1;
  int tokens = 0;
  int prompt_tokens = 0;
  int requests = 0;
  LinkTimes communication;    // `time.communication` as the step gave it, by class of link
  double experts_served = 0;  // assignments, in units of the average chosen expert
  detail::StepTerms terms{};  // `time` in seconds, as the step gave it

  void add_experts(const ExpertOutcome& routed) {
    time.experts += routed.time.average;
    time.straggling += routed.time.slowest - routed.time.average;
    time.communication += routed.time.exchange;
    time.loading += routed.time.loading;
    communication.nvlink += routed.time.exchange - routed.time.on_network;
    communication.network += routed.time.on_network;
    sent.add(routed.time.sent);
    experts.add(routed);
  }

  // What the GPUs wait for the host. If it schedules ahead, it does so while a stage runs.
  Seconds unhidden_host(bool ahead, int pipeline_stages) const {
    return ahead ? std::max(Seconds{}, host - time.total() / pipeline_stages) : host;
  }
};

using ExpertStages = std::vector<std::unique_ptr<ExpertStage>>;

// Turns a planned step into time: a walk over the model's operators, in which a layer ends when
// its slowest rank does.
class StepModel {
 public:
  explicit StepModel(ExpertStages stages) : stages_(std::move(stages)) {}
  virtual ~StepModel() = default;

  virtual StepOutcome run(const StepPlan& plan, std::vector<LayerDetail>* detail) = 0;
  // A step of decodes that it has run was taken that many more times, with the same outcome.
  void repeated(const StepPlan& plan, int times);
  // From one pipeline stage to the next.
  virtual Seconds hand_on(int /*tokens*/) const { return {}; }
  // Warns if the run's largest steps were beyond what the profile measured.
  virtual void check_sizes(Warnings& /*warnings*/) const {}

  // The average step's time with the kernels' corrections / without them.
  virtual double corrections_factor() const { return 1; }

  // One for each ExpertStack.
  const ExpertStages& stages() const { return stages_; }

 protected:
  // The sum over the step's microbatches.
  static ExpertOutcome route_microbatches(ExpertStage& stage, const StepPlan& plan,
                                          int microbatches, bool prompts,
                                          std::vector<LayerDetail>* detail);
  // Routes the step through the stage, in `outcome.passes` parts. Returns what that added.
  static ExpertOutcome add_experts(ExpertStage& stage, const StepPlan& plan, StepOutcome& outcome,
                                   std::vector<LayerDetail>* detail);

 private:
  ExpertStages stages_;
};

}  // namespace moesim
