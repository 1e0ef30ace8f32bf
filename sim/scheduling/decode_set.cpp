#include "sim/scheduling/decode_set.hpp"

#include <algorithm>

#include "models/attention/kind.hpp"

namespace moesim {

DecodeSet::DecodeSet(int block_tokens, const std::vector<detail::AttentionMask>& masks, int domains)
    : by_phase_(block_tokens), by_domain_(domains) {
  windows_.reserve(masks.size());
  for (const detail::AttentionMask& mask : masks) windows_.push_back({mask});
}

DecodeSet::DecodeSet(int block_tokens, Reach reach, int window, int domains)
    : DecodeSet(block_tokens, detail::windowed_masks(reach, window), domains) {}

// Its end, or sooner the edge of a window, where its keys stop growing as they have.
int DecodeSet::steps_to_appointment(const Sequence& member) const {
  int steps = member.request.output_tokens - member.generated;
  for (const WindowSum& window : windows_) {
    steps = std::min(steps, window.mask.keys_read(member.computed).holds_for);
  }
  return steps;
}

void DecodeSet::count(const Sequence& member, int sign) {
  const int block = static_cast<int>(by_phase_.size());
  by_phase_[(phase_ + block - member.computed % block) % block] += sign;
  by_domain_[member.request.domain] += sign;
  context_ += sign * member.computed;
  remaining_ += sign * (member.request.output_tokens - member.generated);
}

void DecodeSet::count_keys(int cached_at_joining, int steps, int sign) {
  for (WindowSum& window : windows_) {
    const detail::KeysRead read = window.mask.keys_read(cached_at_joining);
    window.keys += sign * (read.keys + read.growth * steps);
    window.growth += sign * read.growth;
  }
}

// A mask without a running sum costs a visit to every member.
std::int64_t DecodeSet::windowed_keys_read(const detail::AttentionMask& mask) const {
  const auto kept = std::ranges::find(windows_, mask, &WindowSum::mask);
  if (kept != windows_.end()) return kept->keys;
  std::int64_t keys = 0;
  for (const Sequence* member : members_) {
    keys += mask.keys_read(member->computed + steps_since_joining(*member)).keys;
  }
  return keys;
}

void DecodeSet::join(Sequence& sequence) {
  sequence.joined_at_step = step_;
  sequence.decode_index = members_.size();
  members_.push_back(&sequence);
  count(sequence, 1);
  count_keys(sequence.computed, 0, 1);
  calendar_.push(appointment_of(sequence));
}

void DecodeSet::leave(Sequence& sequence) {
  const int steps = steps_since_joining(sequence);
  count_keys(sequence.computed, steps, -1);
  sequence.computed += steps;
  sequence.generated += steps;
  count(sequence, -1);
  members_[sequence.decode_index] = members_.back();
  members_.back()->decode_index = sequence.decode_index;
  members_.pop_back();
}

DecodeSet::Appointment DecodeSet::appointment_of(Sequence& member) const {
  return {member.joined_at_step + steps_to_appointment(member), member.admission, &member};
}

// With speculation most members leave and join in every step, and each leaves one behind.
void DecodeSet::forget_stale_appointments() {
  std::vector<Appointment> standing;
  standing.reserve(members_.size());
  for (Sequence* member : members_) standing.push_back(appointment_of(*member));
  calendar_ = std::priority_queue(std::less<Appointment>(), std::move(standing));
}

// An appointment outlives a sequence that left early, whose object may since serve another request.
bool DecodeSet::stands(const Appointment& appointment) const {
  return holds(*appointment.sequence) &&
         appointment_of(*appointment.sequence).step == appointment.step;
}

int DecodeSet::skip(int steps) {
  const int block = static_cast<int>(by_phase_.size());
  int blocks = steps / block * size();
  for (int left = steps % block; left > 0; --left) {
    if (++phase_ == block) phase_ = 0;
    blocks += by_phase_[phase_];
  }
  step_ += steps;
  context_ += std::int64_t{steps} * size();
  remaining_ -= std::int64_t{steps} * size();
  for (WindowSum& window : windows_) window.keys += steps * window.growth;
  return blocks;
}

void DecodeSet::advance(std::vector<Sequence*>& completed) {
  constexpr std::size_t kFewStale = 64;
  if (calendar_.size() > 4 * members_.size() + kFewStale) forget_stale_appointments();
  ++step_;
  if (++phase_ == std::ssize(by_phase_)) phase_ = 0;
  context_ += size();
  remaining_ -= size();
  for (WindowSum& window : windows_) window.keys += window.growth;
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
