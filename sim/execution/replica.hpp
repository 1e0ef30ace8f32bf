// Runs one replica's steps, through its pipeline stages, as events.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "sim/execution/step_model.hpp"
#include "sim/execution/world.hpp"
#include "sim/network/nic_slowdown.hpp"
#include "sim/scheduling/prompt_gate.hpp"

namespace moesim {

// Factors on time, from faults.
struct Slowdown {
  double compute = 1;
  double links = 1;
};

// One copy of the model. Its attention ranks step together; a pipeline keeps one microbatch in
// flight for each stage, and each has schedulers of its own.
//
// In the fast fidelity, a step of decodes is repeated as one event until a request would end, or
// something comes between. So a run's cost follows its requests, and not its tokens.
class Replica {
 public:
  Replica(World& world, const Pool& pool, Role role, int index, GpuId first_gpu,
          std::shared_ptr<StepModel> model, SchedulerListener& listener);
  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;
  ~Replica() = default;

  const Pool& pool() const { return *pool_; }
  int index() const { return index_; }
  GpuId first_gpu() const { return first_gpu_; }
  StepModel& model() const { return *model_; }
  const MemoryPlan& memory_plan() const { return memory_plan_; }
  // Microbatch by microbatch, and in each rank by rank.
  std::deque<Scheduler>& schedulers() { return schedulers_; }
  const std::deque<Scheduler>& schedulers() const { return schedulers_; }
  const std::deque<KvMemory>& memories() const { return memories_; }
  std::deque<KvMemory>& memories() { return memories_; }
  // Those of one attention rank, stage by stage.
  std::vector<GpuId> gpus_of(int rank) const;
  std::span<Scheduler* const> ranks() const { return scheduler_list_; }
  const ReplicaUse& use() const { return use_; }

  // Starts a step if it can. Call after giving a scheduler work or memory.
  void wake();
  // The same, before a request is put in its queue.
  void wake_for_arrival();

  // Until start(), nothing runs. Steps in flight are lost.
  void halt();
  std::vector<Sequence*> evacuate();
  // `idle`: how long before now it was ready.
  void start(Duration idle = {});
  bool halted() const { return halted_; }

  Slowdown& slowdown() {
    stop_repeating();
    return slowdown_;
  }
  // Call when the speed of a link has changed.
  void look_at_nics();

 private:
  struct Microbatch {
    std::vector<const RankStep*> steps;
    bool running = false;
    Duration started_at{};
    StepTime in_flight;
    StepTime elapsed;  // in its finished steps
  };

  // The steps that are to follow the one in flight without an event of their own.
  struct Repeats {
    int steps = 0;
    Duration length{};
    StepOutcome outcome;
  };

  void schedule_start();
  void schedule_finish(int microbatch, Duration end);
  void record_step(int microbatch, const StepOutcome& outcome, int times);
  int steps_alike() const;
  bool watched_within(int steps) const;
  int steps_as_long(const StepOutcome& outcome) const;
  void take_repeats(int steps);
  void stop_repeating(int planned_ahead = 0);
  std::span<Scheduler* const> schedulers_of(int microbatch) const;
  void start_steps();
  void take_over_prompts(int microbatch);
  bool plan(int microbatch, Duration horizon);
  void fill_spare_capacity(int microbatch, int tokens);

  void run_step(int microbatch, bool back_to_back);
  bool add_delays(int microbatch, StepOutcome& outcome, bool back_to_back);
  double share_of_layers(int stage) const;
  Seconds nic_delay(const StepOutcome& outcome, int stage) const;
  Seconds nic_delay(const StepOutcome& outcome) const;
  Duration pass_through_stages(StepOutcome& outcome);
  void finish_step(int microbatch);

  World* world_;
  const Pool* pool_;
  int index_;
  GpuId first_gpu_;
  std::shared_ptr<StepModel> model_;
  MemoryPlan memory_plan_;
  std::deque<KvMemory> memories_;
  std::deque<Scheduler> schedulers_;
  std::vector<Scheduler*> scheduler_list_;
  std::vector<Microbatch> microbatches_;
  std::vector<Duration> stage_free_at_;
  std::vector<LinkId> collective_links_;
  std::vector<LayerDetail> detail_;
  int next_microbatch_ = 0;
  bool waking_ = false;
  bool halted_ = false;
  std::uint32_t epoch_ = 0;  // raised to discard the events of the steps in flight
  Duration last_start_{};
  Duration started_at_{};
  bool warm_ = false;
  Slowdown slowdown_;
  std::vector<detail::NicSlowdown> slow_nics_;  // by stage; empty while none is slow
  ReplicaUse use_;
  detail::PromptGate prompt_gate_;
  bool overlaps_scheduling_ = false;
  bool admits_a_step_late_ = false;
  bool may_repeat_ = false;
  Repeats repeats_;
};

}  // namespace moesim
