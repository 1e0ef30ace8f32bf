// Planning a step. What happens at its end is in scheduler_progress.cpp.
#include "sim/scheduling/scheduler.hpp"

#include <algorithm>
#include <tuple>

#include "models/attention/kind.hpp"

namespace moesim {
namespace {

// SGLang's allowance for replies not yet written: where it starts, where it settles, over how
// many decode steps, and the most tokens of one reply that count.
constexpr double kFirstReserve = 0.7;
constexpr double kLeastReserve = 0.098;
constexpr double kReserveSteps = 600;
constexpr double kReservedReply = 4096;

}  // namespace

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
      output_reserve_(kFirstReserve) {
  settings_.max_requests =
      std::min(settings.max_requests, settings.max_tokens / (1 + settings.draft_tokens));
}

bool Scheduler::could_ever_run(const Request& request) const {
  const Role role = settings_.role;
  const bool prefills = role != Role::kDecode && role != Role::kDecodeAlone;
  if (prefills && !settings_.chunked_prefill && request.input_tokens > settings_.max_tokens)
    return false;
  const int reply = role == Role::kPrefill ? 0 : request.output_tokens - 1;
  return memory_->could_hold(request, request.input_tokens + reply);
}

void Scheduler::enqueue(Sequence& sequence, Duration now) {
  sequence.queued_at = now;
  waiting_.push_back(sequence);
}

const RankStep& Scheduler::plan(Duration now, Duration horizon) {
  step_.decoding = &decoding_;
  step_.decoders = step_.decode_tokens = step_.prompt_tokens = step_.fill_tokens = 0;
  step_.chunks.clear();
  budget_ = settings_.max_tokens;
  if (settings_.role == Role::kDecode || settings_.role == Role::kDecodeAlone) admit_prefilled(now);
  for (Sequence* sequence : ready_) start_decoding(*sequence);
  ready_.clear();

  if (settings_.batching == Batching::kPrefillFirst) {
    continue_prompts(false);
    admit_waiting(now, horizon, false);
    if (step_.chunks.empty()) advance_decodes();
    return step_;
  }
  const bool preempted = advance_decodes();
  continue_prompts(false);
  if (!preempted) admit_waiting(now, horizon, false);
  return step_;
}

void Scheduler::fill(int tokens, std::span<const double> domain_costs, Duration now) {
  const int before = step_.prompt_tokens;
  budget_ = std::min(budget_, tokens);
  continue_prompts(true);
  waiting_.promote_low(domain_costs);
  admit_waiting(now, now, true);
  step_.fill_tokens = step_.prompt_tokens - before;
}

// Returns whether that took a preemption.
bool Scheduler::advance_decodes() {
  bool preempted = false;
  while (settings_.batching != Batching::kNoEvict &&
         !memory_->take_blocks(decoding_.blocks_due())) {
    preempt(victim());
    preempted = true;
  }
  step_.decoders = decoding_.size();
  step_.decode_tokens = step_.decoders * (1 + settings_.draft_tokens);
  budget_ -= step_.decode_tokens;
  output_reserve_ =
      preempted ? kFirstReserve
                : std::max(kLeastReserve,
                           output_reserve_ - (kFirstReserve - kLeastReserve) / kReserveSteps);
  return preempted;
}

bool Scheduler::only_fills(const Sequence& sequence) const {
  return settings_.low_tier_only_fills && sequence.request.priority == Priority::kLow;
}

void Scheduler::continue_prompts(bool low_tier) {
  for (Sequence* sequence : prefilling_) {
    if (budget_ > 0 && only_fills(*sequence) == low_tier) add_chunk(*sequence);
  }
}

void Scheduler::admit_waiting(Duration now, Duration horizon, bool low_tier) {
  while (waiting_.size() > 0 && budget_ > 0 && running() < settings_.max_requests) {
    Sequence& next = *waiting_.front();
    if (next.queued_at > horizon || only_fills(next) != low_tier || !admit(next, now)) return;
  }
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
  const int tokens =
      lease_tokens(sequence) - (cached_elsewhere && settings_.batching != Batching::kNoEvict);
  const std::optional<int> cached = memory_->admit(sequence, tokens, reserved_tokens(sequence));
  if (!cached) return false;

  waiting_.pop(sequence);
  sequence.admission = admissions_++;
  if (!sequence.started_at) {
    sequence.started_at = now;
    sequence.cached_tokens = cached_elsewhere ? 0 : *cached;
  }
  if (transferred) {
    receiving_.push_back(&sequence);
    listener_->wants_kv(sequence, *this);
  } else if (cached_elsewhere) {
    sequence.computed = sequence.known_tokens() - 1;
    ready_.push_back(&sequence);
  } else {
    sequence.computed = *cached;
    unprefilled_tokens_ += sequence.known_tokens() - *cached;
    prefilling_.push_back(&sequence);
    set_in_batch(sequence, true);
    add_chunk(sequence);
  }
  return true;
}

// A prompt's blocks are taken whole at admission, as recent vLLM requires them to fit.
int Scheduler::lease_tokens(const Sequence& sequence) const {
  const bool to_the_end =
      settings_.batching == Batching::kNoEvict && settings_.role != Role::kPrefill;
  return to_the_end ? sequence.final_tokens() : sequence.known_tokens();
}

double Scheduler::reserved_tokens(const Sequence& newcomer) const {
  if (settings_.batching != Batching::kPrefillFirst || settings_.role == Role::kPrefill ||
      running() == 0) {
    return 0;
  }
  const auto unwritten = [](const Sequence& sequence) {
    return std::min<double>(sequence.request.output_tokens - sequence.generated, kReservedReply);
  };
  double reserved =
      unwritten(newcomer) + output_reserve_ * std::min<double>(decoding_.remaining_tokens(),
                                                               decoding_.size() * kReservedReply);
  for (const Sequence* sequence : prefilling_) reserved += unwritten(*sequence);
  return reserved;
}

void Scheduler::add_chunk(Sequence& sequence) {
  const int tokens = std::min(sequence.known_tokens() - sequence.computed, budget_);
  step_.chunks.push_back({&sequence, sequence.computed, tokens});
  step_.prompt_tokens += tokens;
  budget_ -= tokens;
}

// Among those in no chunk of this step: the lowest tier, then by the batching's own rule.
Sequence& Scheduler::victim() const {
  const auto expendability = [&](const Sequence& sequence, int generated) {
    const bool retracts = settings_.batching == Batching::kPrefillFirst;
    return std::tuple{settings_.priority_tiers ? rank_of(sequence.request.priority) : 0,
                      retracts ? -generated : 0, retracts ? sequence.request.input_tokens : 0,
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
    for (Sequence* sequence : prefilling_) consider(sequence, 0);
  }
  return *chosen;
}

void Scheduler::preempt(Sequence& sequence) {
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
  waiting_.push_front(sequence);
}

}  // namespace moesim
