// What becomes of a rank's requests when a step ends, a transfer lands or the rank fails.
#include <algorithm>
#include <limits>
#include <utility>

#include "sim/policies.hpp"
#include "sim/scheduling/scheduler.hpp"

namespace moesim {

void Scheduler::finish_step(Duration now) {
  if (step_.decoders > 0) finish_decodes(now);
  for (const Chunk& chunk : step_.chunks) {
    chunk.sequence->computed += chunk.tokens;
    chunk.sequence->in_flight -= chunk.tokens;
    unprefilled_tokens_ -= chunk.tokens;
    note_change();
    if (chunk.sequence->computed == chunk.sequence->known_tokens())
      finish_prompt(*chunk.sequence, now);
  }
  step_.decoders = 0;
  step_.chunks.clear();
}

// Up to the step in which a request ends, or memory could run out.
int Scheduler::steps_alike() const {
  const bool only_decodes = prefilling_.empty() && receiving_.empty() && ready_.empty() &&
                            step_.decoders == decoding_.size() && settings_.draft_tokens == 0;
  if (!only_decodes || has_abandoned_ || (waiting() > 0 && !blocked_) || !policy_->repeats())
    return 0;
  std::int64_t steps = std::numeric_limits<int>::max();
  if (step_.decoders > 0) steps = decoding_.quiet_steps();
  if (step_.decoders > 0 && !leases_whole_reply_)
    steps = std::min(steps, memory_->free_blocks() / step_.decoders * memory_->block_tokens());
  return static_cast<int>(steps);
}

void Scheduler::repeat_step(int times, Duration first_end, Duration length) {
  policy_->repeated(times);
  if (step_.decoders == 0) return;
  gaps_.decoded(step_.decoders, first_end);
  gaps_.decoded_again(step_.decoders, times - 1, length);
  const int blocks = decoding_.skip(times);
  ensure(leases_whole_reply_ || memory_->take_blocks(blocks), "a repeated step found no memory");
}

void Scheduler::finish_decodes(Duration now) {
  gaps_.decoded(step_.decoders, now);
  decoding_.advance(completed_);
  if (settings_.draft_tokens > 0) accept_drafts();
  for (Sequence* sequence : completed_) {
    note_change();
    release_decoded(*sequence);
    set_in_batch(*sequence, false);
    listener_->completed(*sequence);
  }
  completed_.clear();
}

// A request that is far from its end has its drafts of several steps drawn at once, so that a large
// batch need not be visited in each. It ends in the same step, and takes its blocks a little early.
void Scheduler::accept_drafts() {
  constexpr int kStepsAtOnce = 16;
  constexpr int kFewRequests = 16;
  if (--steps_drawn_ahead_ > 0) {
    std::erase_if(drawn_each_step_, [&](const Sequence* each) { return !decoding_.holds(*each); });
    for (Sequence* sequence : drawn_each_step_) accept_drafts(*sequence, 1);
    return;
  }
  drawn_each_step_.clear();
  steps_drawn_ahead_ = decoding_.size() > kFewRequests ? kStepsAtOnce : 1;
  for (int i = decoding_.size(); i-- > 0;) {  // backwards, as leaving moves the last into its place
    Sequence& sequence = *decoding_.members()[i];
    const int left = sequence.request.output_tokens - sequence.generated -
                     decoding_.steps_since_joining(sequence);
    const bool far = left > steps_drawn_ahead_ * (1 + settings_.draft_tokens);
    if (!far) drawn_each_step_.push_back(&sequence);
    accept_drafts(sequence, far ? steps_drawn_ahead_ : 1);
  }
}

// In each step it keeps its drafts up to the first wrong one, as far as there are blocks for them.
void Scheduler::accept_drafts(Sequence& sequence, int steps) {
  int accepted = 0;
  for (int step = 0; step < steps; ++step) {
    const double luck = rng_.uniform();
    double chance = 1;
    for (int draft = 0; draft < settings_.draft_tokens; ++draft)
      accepted += luck < (chance *= settings_.acceptance_rate) ? 1 : 0;
  }
  if (accepted == 0) return;
  decoding_.leave(sequence);
  accepted = std::min(accepted, sequence.request.output_tokens - sequence.generated);
  const int block = memory_->block_tokens();
  const int blocks =
      ceil_div(sequence.computed + accepted, block) - ceil_div(sequence.computed, block);
  if (!leases_whole_reply_ && !memory_->take_blocks(blocks)) accepted = 0;
  sequence.computed += accepted;
  sequence.generated += accepted;
  if (sequence.complete()) {
    completed_.push_back(&sequence);
  } else {
    decoding_.join(sequence);
  }
}

void Scheduler::finish_prompt(Sequence& sequence, Duration now) {
  std::erase(prefilling_, &sequence);
  if (settings_.role == Role::kPrefill) {
    sequence.kv_holder = this;
    sequence.held_lease = std::exchange(sequence.lease, {});
    set_in_batch(sequence, false);
    listener_->prefilled(sequence);
    return;
  }
  emit_token(sequence, now);
}

void Scheduler::received(Sequence& sequence, Duration now) {
  note_change();
  std::erase(receiving_, &sequence);
  emit_token(sequence, now);
}

void Scheduler::loaded(Sequence& sequence) {
  std::erase(loading_, &sequence);
  memory_->share(sequence, sequence.computed);
  prefilling_.push_back(&sequence);
}

// One whose KV is on its way, or whose chunk is in a pipeline, is dropped once that has ended.
void Scheduler::drop_abandoned() {
  note_change();
  std::vector<Sequence*> gone;
  std::ranges::copy_if(decoding_.members(), std::back_inserter(gone), &Sequence::abandoned);
  for (Sequence* sequence : gone) stop_decoding(*sequence);
  const auto droppable = [](const Sequence* each) {
    return each->abandoned && each->in_flight == 0;
  };
  for (auto* stage : {&ready_, &prefilling_}) {
    for (Sequence* sequence : *stage) {
      if (!droppable(sequence)) continue;
      if (stage == &prefilling_) unprefilled_tokens_ -= sequence->unscheduled_tokens();
      memory_->release(sequence->request, sequence->lease, sequence->computed);
      gone.push_back(sequence);
    }
    std::erase_if(*stage, droppable);
  }
  waiting_.take_abandoned(gone);
  has_abandoned_ = std::ranges::any_of(
      std::array{&prefilling_, &receiving_, &loading_},
      [](auto* stage) { return std::ranges::any_of(*stage, &Sequence::abandoned); });
  for (Sequence* sequence : gone) listener_->dropped(*sequence);
}

// The token that a computed prompt gives.
void Scheduler::emit_token(Sequence& sequence, Duration now) {
  ++sequence.generated;
  if (!sequence.first_token_at) {
    sequence.first_token_at = now;
  } else if (settings_.stream_interval == 1) {
    token_gaps_ms_->add(in_ms(now - sequence.last_token_at));
  }
  sequence.last_token_at = now;
  if (!sequence.complete()) return ready_.push_back(&sequence);
  memory_->release(sequence.request, sequence.lease, sequence.computed);
  set_in_batch(sequence, false);
  listener_->completed(sequence);
}

void Scheduler::release_held(Sequence& sequence) {
  memory_->release(sequence.request, sequence.held_lease, sequence.computed);
  sequence.kv_holder = nullptr;
}

void Scheduler::start_decoding(Sequence& sequence) {
  decoding_.join(sequence);
  if (steps_drawn_ahead_ > 1 && std::ranges::count(drawn_each_step_, &sequence) == 0)
    drawn_each_step_.push_back(&sequence);
  gaps_.joined(sequence);
  set_in_batch(sequence, true);
}

void Scheduler::set_in_batch(Sequence& sequence, bool in_batch) const {
  if (elapsed_ == nullptr || std::exchange(sequence.in_batch, in_batch) == in_batch) return;
  sequence.step_time.add(*elapsed_, in_batch ? -1 : 1);
}

void Scheduler::stop_decoding(Sequence& sequence) {
  decoding_.leave(sequence);
  gaps_.left(sequence);
  release_decoded(sequence);
}

void Scheduler::release_decoded(Sequence& sequence) {
  sequence.lease.tokens = std::max(sequence.lease.tokens, sequence.computed);
  memory_->release(sequence.request, sequence.lease, sequence.computed);
}

std::vector<Sequence*> Scheduler::evacuate() {
  note_change();
  std::vector<Sequence*> all(decoding_.members().begin(), decoding_.members().end());
  for (Sequence* sequence : all) {
    // A step in flight has already taken the block for its token.
    const int in_flight = step_.decoders > 0 ? 1 : 0;
    const int context = sequence->computed + decoding_.steps_since_joining(*sequence);
    sequence->lease.tokens = std::max(sequence->lease.tokens, context + in_flight);
    stop_decoding(*sequence);
  }
  for (auto* stage : {&ready_, &prefilling_, &receiving_, &loading_}) {
    for (Sequence* sequence : *stage) memory_->release(sequence->request, sequence->lease, 0);
    all.insert(all.end(), stage->begin(), stage->end());
    stage->clear();
  }
  while (Sequence* sequence = waiting_.front()) {
    waiting_.pop(*sequence);
    all.push_back(sequence);
  }
  for (Sequence* sequence : all) {
    set_in_batch(*sequence, false);
    sequence->in_flight = 0;
  }
  memory_->forget_cached();
  unprefilled_tokens_ = 0;
  step_ = {};
  return all;
}

}  // namespace moesim
