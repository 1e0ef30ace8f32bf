// Planning a step. What happens at its end is in scheduler_progress.cpp.
#include "sim/scheduling/scheduler.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "sim/policies.hpp"
#include "sim/policies/tables.hpp"

#include "models/attention/kind.hpp"

namespace moesim {

Scheduler::Scheduler(const SchedulerSettings& settings, KvMemory& memory,
                     SchedulerListener& listener, Histogram& token_gaps_ms, Rng rng)
    : settings_(settings),
      memory_(&memory),
      listener_(&listener),
      token_gaps_ms_(&token_gaps_ms),
      rng_(rng),
      waiting_(settings.priority_tiers),
      decoding_(memory.block_tokens(),
                settings.masks.empty() ? detail::windowed_masks(settings.reach, settings.window)
                                       : settings.masks,
                settings.domains),
      gaps_(settings.stream_interval, token_gaps_ms),
      policy_(settings.own_batching ? settings.own_batching()
                                    : detail::make_policy(settings.batching)),
      leases_whole_reply_(policy_->leases_whole_reply()) {
  if (settings.decodes_exceed_budget) return;
  settings_.max_requests =
      std::min(settings.max_requests, settings.max_tokens / (1 + settings.draft_tokens));
}

bool Scheduler::could_ever_run(const Request& request) const {
  if (settings_.max_context > 0 &&
      request.input_tokens + request.output_tokens > settings_.max_context) {
    return false;
  }
  const Role role = settings_.role;
  const bool prefills = role != Role::kDecode && role != Role::kDecodeAlone;
  if (prefills && !settings_.chunked_prefill && request.input_tokens > settings_.max_tokens)
    return false;
  const int reply = role == Role::kPrefill ? 0 : request.output_tokens - 1;
  return memory_->could_hold(request, request.input_tokens + reply);
}

void Scheduler::enqueue(Sequence& sequence, Duration now) {
  note_change();
  sequence.queued_at = now;
  sequence.expected_hit = memory_->cached_tokens(sequence);
  waiting_.push_back(sequence);
}

const RankStep& Scheduler::plan(Duration now, Duration horizon) {
  step_.decoding = &decoding_;
  step_.decoders = step_.decode_tokens = step_.prompt_tokens = step_.fill_tokens = 0;
  step_.chunks.clear();
  step_.kv_load = {};
  blocked_ = false;
  if (has_abandoned_) drop_abandoned();
  budget_ = settings_.max_tokens;
  if (settings_.role == Role::kDecode || settings_.role == Role::kDecodeAlone) admit_prefilled(now);
  for (Sequence* sequence : ready_) start_decoding(*sequence);
  ready_.clear();

  StepBuilder step(*this, now, horizon);
  policy_->fill(step);
  return step_;
}

bool StepBuilder::add_decodes() {
  const int tokens = rank_->decoding_.size() * (1 + rank_->settings_.draft_tokens);
  const bool fits = tokens <= rank_->budget_ || rank_->settings_.decodes_exceed_budget;
  if (rank_->step_.decoders > 0 || !fits) return false;
  return rank_->advance_decodes();
}

void StepBuilder::continue_prompts() { rank_->continue_prompts(false); }
void StepBuilder::admit_waiting() { rank_->admit_waiting(now_, horizon_, false); }
void StepBuilder::limit_tokens(int tokens) { rank_->budget_ = std::min(rank_->budget_, tokens); }

void Scheduler::fill(int tokens, std::span<const double> domain_costs, Duration now) {
  const int before = step_.prompt_tokens;
  budget_ = std::min(budget_, tokens);
  continue_prompts(true);
  waiting_.promote_low(domain_costs);
  admit_waiting(now, now, true);
  step_.fill_tokens = step_.prompt_tokens - before;
}

void Scheduler::take_over_prompts(Scheduler& other, const StepTime& so_far) {
  std::erase_if(other.prefilling_, [&](Sequence* sequence) {
    const int left = sequence->unscheduled_tokens();
    if (sequence->in_flight == 0 || left == 0 || running() >= settings_.max_requests) return false;
    note_change();
    other.note_change();
    other.unprefilled_tokens_ -= left;
    other.set_in_batch(*sequence, false);
    sequence->step_time.add(so_far);
    unprefilled_tokens_ += left;
    set_in_batch(*sequence, true);
    sequence->admission = admissions_++;
    prefilling_.push_back(sequence);
    has_abandoned_ |= sequence->abandoned;
    return true;
  });
}

// Returns whether that took a preemption.
bool Scheduler::advance_decodes() {
  bool preempted = false;
  while (!leases_whole_reply_ && !memory_->take_blocks(decoding_.blocks_due())) {
    preempt(victim());
    preempted = true;
  }
  step_.decoders = decoding_.size();
  step_.decode_tokens = step_.decoders * (1 + settings_.draft_tokens);
  budget_ -= step_.decode_tokens;
  return preempted;
}

bool Scheduler::only_fills(const Sequence& sequence) const {
  return settings_.low_tier_only_fills && sequence.request.priority == Priority::kLow;
}

void Scheduler::continue_prompts(bool low_tier) {
  for (Sequence* sequence : prefilling_) {
    if (budget_ > 0 && only_fills(*sequence) == low_tier && sequence->unscheduled_tokens() > 0)
      add_chunk(*sequence);
  }
}

void Scheduler::admit_waiting(Duration now, Duration horizon, bool low_tier) {
  while (waiting_.size() > 0 && budget_ > 0 && running() < settings_.max_requests) {
    Sequence& next = *waiting_.front();
    if (next.queued_at > horizon || only_fills(next) != low_tier) return;
    if (admit(next, now)) continue;
    blocked_ = reserved_tokens(next) == 0;  // a reserve shrinks from step to step
    return;
  }
  blocked_ = running() >= settings_.max_requests;
}

// These need no part of the step's budget, so they are let in before it is shared out.
void Scheduler::admit_prefilled(Duration now) {
  while (waiting_.size() > 0 && running() < settings_.max_requests) {
    Sequence& next = *waiting_.front();
    if (next.generated > 0 || !admit(next, now)) return;
  }
}

bool Scheduler::admit(Sequence& sequence, Duration now) {
  const bool transferred = sequence.kv_holder != nullptr;
  const bool cached_elsewhere = settings_.role == Role::kDecodeAlone && sequence.generated == 0;
  if (!settings_.chunked_prefill && !transferred && !cached_elsewhere) {
    // Only a request that was preempted can have outgrown the budget; it alone is cut in chunks.
    const int uncached = sequence.known_tokens() - memory_->cached_tokens(sequence);
    if (std::min(uncached, settings_.max_tokens) > budget_) return false;
  }
  const int tokens = lease_tokens(sequence) - (cached_elsewhere && !leases_whole_reply_);
  const std::optional<int> cached = memory_->admit(sequence, tokens, reserved_tokens(sequence));
  if (!cached) return false;

  note_change();
  waiting_.pop(sequence);
  sequence.admission = admissions_++;
  const bool first_time = !sequence.started_at;
  if (first_time) {
    sequence.started_at = now;
    sequence.cached_tokens = cached_elsewhere ? 0 : *cached;
  }
  // A prompt that this rank does not compute takes no more memory for the blocks that it shares.
  if (transferred || cached_elsewhere) memory_->share(sequence, sequence.known_tokens());
  if (transferred) {
    receiving_.push_back(&sequence);
    listener_->wants_kv(sequence, *this);
  } else if (cached_elsewhere) {
    sequence.computed = sequence.known_tokens() - 1;
    ready_.push_back(&sequence);
  } else {
    begin_prompt(sequence, *cached, first_time);
  }
  return true;
}

void Scheduler::begin_prompt(Sequence& sequence, int cached, bool first_time) {
  std::optional<detail::KvLoad> load = memory_->load(sequence, cached);
  sequence.computed = load ? std::reduce(load->tokens.begin(), load->tokens.end(), cached) : cached;
  unprefilled_tokens_ += sequence.known_tokens() - sequence.computed;
  if (load) {
    if (first_time) {
      sequence.cached_tokens = sequence.computed;
      sequence.loaded_tokens = load->tokens;
    }
    listener_->loads_kv(sequence, *this, *load);
    if (!load->layerwise) return loading_.push_back(&sequence);
    step_.kv_load = std::max(step_.kv_load, load->time);
  }
  prefilling_.push_back(&sequence);
  add_chunk(sequence);
}

// A prompt's blocks are taken whole at admission, as recent vLLM requires them to fit.
int Scheduler::lease_tokens(const Sequence& sequence) const {
  const bool to_the_end = leases_whole_reply_ && settings_.role != Role::kPrefill;
  return to_the_end ? sequence.final_tokens() : sequence.known_tokens();
}

double Scheduler::reserved_tokens(const Sequence& newcomer) const {
  if (settings_.role == Role::kPrefill || running() == 0) return 0;
  return policy_->headroom(*this, newcomer);
}

void Scheduler::add_chunk(Sequence& sequence) {
  set_in_batch(sequence, true);
  const int tokens = std::min(sequence.unscheduled_tokens(), budget_);
  step_.chunks.push_back({&sequence, sequence.computed + sequence.in_flight, tokens});
  sequence.in_flight += tokens;
  const int end = sequence.computed + sequence.in_flight;
  memory_->share(sequence, end);
  memory_->store_states(sequence, end - tokens, end);
  step_.prompt_tokens += tokens;
  budget_ -= tokens;
}

// Among those in no chunk of this step: the lowest tier, then by the batching's own rule.
Sequence& Scheduler::victim() const {
  const auto expendability = [&](const Sequence& sequence, int generated) {
    const int tier = settings_.priority_tiers ? rank_of(sequence.request.priority) : 0;
    return std::tuple{tier, policy_->preemption_order(sequence.request, generated),
                      sequence.admission};
  };
  Sequence* chosen = decoding_.members().front();
  auto most = expendability(*chosen, chosen->generated + decoding_.steps_since_joining(*chosen));
  const auto consider = [&](Sequence* sequence, int steps) {
    const auto value = expendability(*sequence, sequence->generated + steps);
    if (value > most) std::tie(chosen, most) = std::pair{sequence, value};
  };
  for (Sequence* member : decoding_.members())
    consider(member, decoding_.steps_since_joining(*member));
  if (step_.chunks.empty()) {
    for (Sequence* sequence : prefilling_) {
      if (sequence->in_flight == 0) consider(sequence, 0);
    }
  }
  return *chosen;
}

void Scheduler::preempt(Sequence& sequence) {
  note_change();
  if (std::erase(prefilling_, &sequence) > 0) {
    unprefilled_tokens_ -= sequence.known_tokens() - sequence.computed;
    memory_->release(sequence.request, sequence.lease, sequence.computed);
  } else {
    stop_decoding(sequence);
  }
  set_in_batch(sequence, false);
  sequence.computed = 0;
  ++sequence.preemptions;
  ++preemptions_;
  sequence.expected_hit = memory_->cached_tokens(sequence);
  waiting_.push_front(sequence);
}

}  // namespace moesim
