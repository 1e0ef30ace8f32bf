// The decoding requests of a rank, kept so that a step costs the same however many they are.
#pragma once

#include <cstdint>
#include <queue>
#include <span>
#include <vector>

#include "models/attention/mask.hpp"
#include "models/model.hpp"
#include "sim/scheduling/sequence.hpp"

namespace moesim {

// The requests of a rank that are decoding. Each step adds one token to every one of them, so the
// set keeps running sums and a calendar of who ends when, and a step need not visit its members.
class DecodeSet {
 public:
  // It keeps a running sum of the keys read under each of `masks`.
  DecodeSet(int block_tokens, const std::vector<detail::AttentionMask>& masks, int domains);
  // With the mask of that one kind of layer.
  DecodeSet(int block_tokens, Reach reach, int window, int domains);

  void join(Sequence& sequence);
  // Brings the sequence's counts up to date.
  void leave(Sequence& sequence);

  // One token for every member. Those that it completes leave, and are added to `completed`.
  void advance(std::vector<Sequence*>& completed);

  // The steps that can end before any member's counts need a look, and all of some of them at
  // once. That returns the blocks that the steps after each of them need.
  std::int64_t quiet_steps() const { return calendar_.top().step - step_ - 1; }
  int skip(int steps);

  int size() const { return static_cast<int>(members_.size()); }
  std::span<Sequence* const> members() const { return members_; }
  bool holds(const Sequence& sequence) const {
    return sequence.decode_index < members_.size() && members_[sequence.decode_index] == &sequence;
  }
  int steps_since_joining(const Sequence& member) const {
    return static_cast<int>(step_ - member.joined_at_step);
  }

  // For the coming step, over all members.
  int blocks_due() const { return by_phase_[phase_]; }
  std::int64_t context() const { return context_; }
  std::int64_t keys_read(const detail::AttentionMask& mask) const {
    return mask.windowed() ? windowed_keys_read(mask) : context_;
  }
  // Under the first mask.
  std::int64_t windowed_context() const { return windows_.empty() ? 0 : windows_.front().keys; }
  std::int64_t remaining_tokens() const { return remaining_; }
  std::span<const int> by_domain() const { return by_domain_; }

 private:
  struct Appointment {
    std::int64_t step;
    std::int64_t admission;
    Sequence* sequence;

    bool operator<(const Appointment& other) const {
      return step != other.step ? step > other.step : admission > other.admission;
    }
  };

  struct WindowSum {
    detail::AttentionMask mask;
    std::int64_t keys = 0;
    std::int64_t growth = 0;  // in each step
  };

  void count(const Sequence& member, int sign);
  void count_keys(int cached_at_joining, int steps, int sign);
  std::int64_t windowed_keys_read(const detail::AttentionMask& mask) const;
  int steps_to_appointment(const Sequence& member) const;
  Appointment appointment_of(Sequence& member) const;
  void forget_stale_appointments();
  bool stands(const Appointment& appointment) const;

  std::vector<WindowSum> windows_;
  std::vector<Sequence*> members_;
  std::priority_queue<Appointment> calendar_;
  std::int64_t step_ = 0;
  int phase_ = 0;              // step_ modulo the block size
  std::vector<int> by_phase_;  // members whose last block is full at that phase
  std::vector<int> by_domain_;
  std::int64_t context_ = 0;
  std::int64_t remaining_ = 0;
};

}  // namespace moesim
