// The requests of a rank that no step has yet admitted.
#pragma once

#include <array>
#include <deque>
#include <span>

#include "sim/scheduling/sequence.hpp"

namespace moesim {

// First come, first served; with tiers, within each tier.
class WaitingQueue {
 public:
  explicit WaitingQueue(bool tiers) : tiers_(tiers) {}

  void push_back(Sequence& sequence) { count(sequence, 1).push_back(&sequence); }
  void push_front(Sequence& sequence) { count(sequence, 1).push_front(&sequence); }
  void pop(const Sequence& front) { count(front, -1).pop_front(); }

  void take_abandoned(std::vector<Sequence*>& taken);
  // Null if there is none.
  Sequence* front() const;

  // Of the first few of the low tier, brings forward the one whose domain has the lowest cost.
  void promote_low(std::span<const double> domain_costs);

  int size() const { return size_; }
  std::int64_t tokens() const { return tokens_; }
  std::int64_t expected_hits() const { return expected_hits_; }  // of those

 private:
  std::deque<Sequence*>& count(const Sequence& sequence, int sign);

  bool tiers_;
  std::array<std::deque<Sequence*>, 3> queues_;
  int size_ = 0;
  std::int64_t tokens_ = 0;
  std::int64_t expected_hits_ = 0;
};

}  // namespace moesim
