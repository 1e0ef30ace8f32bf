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

void WaitingQueue::take_abandoned(std::vector<Sequence*>& taken) {
  const std::size_t before = taken.size();
  for (std::deque<Sequence*>& queue : queues_) {
    std::ranges::copy_if(queue, std::back_inserter(taken), &Sequence::abandoned);
    std::erase_if(queue, [](const Sequence* sequence) { return sequence->abandoned; });
  }
  for (const Sequence* sequence : std::span(taken).subspan(before)) count(*sequence, -1);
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
