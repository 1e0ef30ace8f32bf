// The queue, the running batch and the KV leases of one attention rank. Its batching policy
// decides the order in which a step is filled.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "core/random.hpp"
#include "sim/scheduling/decode_set.hpp"
#include "sim/scheduling/kv_memory.hpp"
#include "sim/scheduling/token_gaps.hpp"
#include "sim/scheduling/waiting_queue.hpp"

namespace moesim {

class BatchingPolicy;

struct Chunk {
  Sequence* sequence;
  int first;
  int tokens;
};

// One attention rank's part of a step.
struct RankStep {
  const DecodeSet* decoding = nullptr;
  int decoders = 0;  // all of `decoding`, or none
  int decode_tokens = 0;
  std::vector<Chunk> chunks;
  int prompt_tokens = 0;
  int fill_tokens = 0;  // of those, the last ones, which only use spare expert capacity
  Seconds kv_load{};    // that its prompts' KV takes to arrive, layer by layer

  int tokens() const { return decode_tokens + prompt_tokens; }
};

class SchedulerListener {
 public:
  virtual ~SchedulerListener() = default;
  virtual void completed(Sequence& sequence) = 0;
  // Its prompt is computed, and its `kv_holder` keeps the KV until release_held().
  virtual void prefilled(Sequence& sequence) = 0;
  // A decode rank has memory for it, and waits for received().
  virtual void wants_kv(Sequence& sequence, Scheduler& receiver) = 0;
  // KV is to be fetched from the tiers. Unless that is layerwise, the rank waits for loaded().
  virtual void loads_kv(Sequence& /*sequence*/, Scheduler& /*rank*/, detail::KvLoad& /*load*/) {}
  // It was abandoned, and the rank no longer has it.
  virtual void dropped(Sequence& /*sequence*/) {}
};

struct SchedulerSettings {
  Role role = Role::kWhole;
  Batching batching = Batching::kDecodeFirst;
  bool chunked_prefill = true;
  int max_tokens = 0;
  int max_requests = 0;
  int stream_interval = 1;
  bool priority_tiers = false;
  bool low_tier_only_fills = false;
  int draft_tokens = 0;
  double acceptance_rate = 0;
  Reach reach = Reach::kFull;
  int window = 0;
  int domains = 1;
  std::vector<detail::AttentionMask> masks;  // if empty, that of `reach` and `window`
  std::function<std::unique_ptr<BatchingPolicy>()> own_batching;  // if set, in place of `batching`
  bool decodes_exceed_budget = false;  // `max_tokens` limits only a step with prompts
  double reply_reserve = 1;            // a factor on the memory that is kept for unwritten replies
  int max_context = 0;                 // tokens of a prompt and its reply; 0 for no limit
};

// Continuous batching on one attention rank.
class Scheduler {
 public:
  // The batches of a pipeline each have a scheduler, and share the rank's `memory`.
  Scheduler(const SchedulerSettings& settings, KvMemory& memory, SchedulerListener& listener,
            Histogram& token_gaps_ms, Rng rng);

  bool could_ever_run(const Request& request) const;
  void enqueue(Sequence& sequence, Duration now);

  // Requests queued after `horizon` came too late for this step.
  const RankStep& plan(Duration now, Duration horizon);
  // Adds up to `tokens` of low-tier prompts to the planned step; `domain_costs` ranks them.
  void fill(int tokens, std::span<const double> domain_costs, Duration now);
  void finish_step(Duration now);

  // How many steps after the planned one would be just like it, were nothing to arrive.
  int steps_alike() const;
  // Ends the planned step at `first_end` and plans the next, that many times over.
  void repeat_step(int times, Duration first_end, Duration length);
  // In a pipeline, a prompt's next chunk need not wait for the last to leave the last stage. This
  // takes over such prompts from another microbatch of the same rank, whose step has run `so_far`.
  void take_over_prompts(Scheduler& other, const StepTime& so_far);
  // `elapsed` is the running total of its batch's finished steps, from which each request's own
  // time is read without visiting it in every step.
  void time_requests_by(const StepTime& elapsed) { elapsed_ = &elapsed; }

  void received(Sequence& sequence, Duration now);
  void loaded(Sequence& sequence);
  void release_held(Sequence& sequence);
  // Some of its requests may have been abandoned. They are dropped before its next step.
  void look_for_abandoned() { has_abandoned_ = true; }
  // Gives up every request, as a crash does.
  std::vector<Sequence*> evacuate();

  // Appends `index` to `changes`, once, when its requests or their queued tokens next change.
  void report_next_change(std::vector<std::uint32_t>& changes, std::uint32_t index) {
    changes_ = &changes;
    index_in_changes_ = index;
  }

  const SchedulerSettings& settings() const { return settings_; }
  const RankStep& step() const { return step_; }
  const KvMemory& memory() const { return *memory_; }
  int running() const {
    return decoding_.size() + prefilling_.size() + receiving_.size() + ready_.size() +
           loading_.size();
  }
  int waiting() const { return waiting_.size(); }
  int requests() const { return running() + waiting(); }
  std::int64_t waiting_tokens() const { return waiting_.tokens(); }
  std::int64_t queued_tokens() const { return waiting_.tokens() + unprefilled_tokens_; }
  // Without those that the waiting requests should find in the prefix cache.
  std::int64_t uncached_queued_tokens() const { return queued_tokens() - waiting_.expected_hits(); }
  std::int64_t preemptions() const { return preemptions_; }
  const DecodeSet& decoding() const { return decoding_; }
  bool has_decodes() const { return decoding_.size() > 0 || !ready_.empty(); }
  // Admitted, with some of their prompt still to compute.
  std::span<const Sequence* const> prefilling() const { return prefilling_; }

 private:
  friend class StepBuilder;

  void note_change() {
    if (changes_ != nullptr) std::exchange(changes_, nullptr)->push_back(index_in_changes_);
  }
  bool advance_decodes();
  void continue_prompts(bool low_tier);
  void admit_waiting(Duration now, Duration horizon, bool low_tier);
  void admit_prefilled(Duration now);
  bool admit(Sequence& sequence, Duration now);
  void begin_prompt(Sequence& sequence, int cached, bool first_time);
  void add_chunk(Sequence& sequence);
  bool only_fills(const Sequence& sequence) const;
  int lease_tokens(const Sequence& sequence) const;
  double reserved_tokens(const Sequence& newcomer) const;

  void preempt(Sequence& sequence);
  Sequence& victim() const;
  void drop_abandoned();
  void stop_decoding(Sequence& sequence);
  void release_decoded(Sequence& sequence);

  void finish_decodes(Duration now);
  void accept_drafts();
  void accept_drafts(Sequence& sequence, int steps);
  void finish_prompt(Sequence& sequence, Duration now);
  void emit_token(Sequence& sequence, Duration now);
  void start_decoding(Sequence& sequence);
  void set_in_batch(Sequence& sequence, bool in_batch) const;

  SchedulerSettings settings_;
  KvMemory* memory_;
  SchedulerListener* listener_;
  Histogram* token_gaps_ms_;
  Rng rng_;
  WaitingQueue waiting_;
  std::vector<Sequence*> prefilling_;
  std::vector<Sequence*> receiving_;
  std::vector<Sequence*> ready_;  // to decode from the next step
  DecodeSet decoding_;
  TokenGaps gaps_;
  RankStep step_;
  std::vector<Sequence*> completed_;
  int budget_ = 0;
  std::shared_ptr<BatchingPolicy> policy_;
  bool leases_whole_reply_;
  std::int64_t unprefilled_tokens_ = 0;
  std::int64_t admissions_ = 0;
  std::int64_t preemptions_ = 0;
  const StepTime* elapsed_ = nullptr;
  int steps_drawn_ahead_ = 0;  // for which the decoding requests have their drafts, but for these
  std::vector<Sequence*> drawn_each_step_;
  std::vector<Sequence*> loading_;  // from the tiers of KV
  bool has_abandoned_ = false;
  bool blocked_ = false;  // the first in the queue cannot start until a running request ends
  std::uint32_t index_in_changes_ = 0;
  std::vector<std::uint32_t>* changes_ = nullptr;
};

}  // namespace moesim
