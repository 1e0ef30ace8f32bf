#include "sim/scheduling/decode_set.hpp"

#include <algorithm>

namespace moesim {

DecodeSet::DecodeSet(int block_tokens, Reach reach, int window, int domains)
    : reach_(reach), window_(window), by_phase_(block_tokens), by_domain_(domains) {}

bool DecodeSet::grows(int computed) const {
  return reach_ == Reach::kChunked || (reach_ == Reach::kSliding && computed < window_);
}

int DecodeSet::windowed(int computed) const {
  if (reach_ == Reach::kFull) return 0;
  return reach_ == Reach::kChunked ? computed % window_ : std::min(computed, window_);
}

// Its end, or sooner the edge of a window, where its sums stop growing as the others do.
int DecodeSet::steps_to_appointment(const Sequence& member) const {
  const int to_end = member.request.output_tokens - member.generated;
  return grows(member.computed) ? std::min(to_end, window_ - windowed(member.computed)) : to_end;
}

void DecodeSet::count(const Sequence& member, int window_context, bool growing, int sign) {
  const int block = static_cast<int>(by_phase_.size());
  by_phase_[(phase_ + block - member.computed % block) % block] += sign;
  by_domain_[member.request.domain] += sign;
  context_ += sign * member.computed;
  remaining_ += sign * (member.request.output_tokens - member.generated);
  windowed_context_ += sign * window_context;
  growing_ += growing ? sign : 0;
}

void DecodeSet::join(Sequence& sequence) {
  sequence.joined_at_step = step_;
  sequence.decode_index = members_.size();
  members_.push_back(&sequence);
  count(sequence, windowed(sequence.computed), grows(sequence.computed), 1);
  calendar_.push({step_ + steps_to_appointment(sequence), sequence.admission, &sequence});
}

void DecodeSet::leave(Sequence& sequence) {
  const int steps = steps_since_joining(sequence);
  const bool growing = grows(sequence.computed);
  const int window_context = windowed(sequence.computed) + (growing ? steps : 0);
  sequence.computed += steps;
  sequence.generated += steps;
  count(sequence, window_context, growing, -1);
  members_[sequence.decode_index] = members_.back();
  members_.back()->decode_index = sequence.decode_index;
  members_.pop_back();
}

// An appointment outlives a sequence that left early, whose object may since serve another request.
bool DecodeSet::stands(const Appointment& appointment) const {
  const Sequence& sequence = *appointment.sequence;
  return sequence.decode_index < members_.size() && members_[sequence.decode_index] == &sequence &&
         sequence.joined_at_step + steps_to_appointment(sequence) == appointment.step;
}

void DecodeSet::advance(std::vector<Sequence*>& completed) {
  ++step_;
  if (++phase_ == std::ssize(by_phase_)) phase_ = 0;
  context_ += size();
  remaining_ -= size();
  windowed_context_ += growing_;
  while (!calendar_.empty() && calendar_.top().step <= step_) {
    const Appointment due = calendar_.top();
    calendar_.pop();
    if (!stands(due)) continue;
    leave(*due.sequence);
    if (due.sequence->complete()) {
      completed.push_back(due.sequence);
    } else {
      join(*due.sequence);
    }
  }
}

}  // namespace moesim
