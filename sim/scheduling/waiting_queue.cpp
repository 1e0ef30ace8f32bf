#include "sim/scheduling/waiting_queue.hpp"

#include <algorithm>

namespace moesim {

std::deque<Sequence*>& WaitingQueue::count(const Sequence& sequence, int sign) {
  size_ += sign;
  expected_hits_ += sign * sequence.expected_hit;
  tokens_ += sign * sequence.known_tokens();
  return queues_[tiers_ ? rank_of(sequence.request.priority) : 0];
}

Sequence* WaitingQueue::front() const {
  if (size_ == 0) return nullptr;
  return std::find_if(queues_.begin(), queues_.end(),
                      [](const auto& queue) { return !queue.empty(); })
      ->front();
}

void WaitingQueue::promote_low(std::span<const double> domain_costs) {
  constexpr std::ptrdiff_t kLookAhead = 32;
  std::deque<Sequence*>& low = queues_.back();
  if (low.empty()) return;
  const auto best = std::min_element(
      low.begin(), low.begin() + std::min(kLookAhead, std::ssize(low)), [&](auto* a, auto* b) {
        return domain_costs[a->request.domain] < domain_costs[b->request.domain];
      });
  std::rotate(low.begin(), best, best + 1);
}

}  // namespace moesim
