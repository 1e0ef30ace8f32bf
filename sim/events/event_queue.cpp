#include "sim/events/event_queue.hpp"

#include <algorithm>

namespace moesim {

Duration later(Duration start, Seconds delay) {
  if (!(Seconds{start} + delay < Seconds{EventQueue::kEndOfTime})) {
    throw InputError(
        "the run would last over a century of simulated time; check the rates, bandwidths and "
        "times in the scenario");
  }
  return start + to_clock(delay);
}

void EventQueue::at(Duration time, Action action) {
  ensure(time >= now_, "an event was scheduled in the past");
  if (free_actions_.empty()) {
    free_actions_.push_back(actions_.size());
    actions_.emplace_back();
  }
  const std::uint32_t slot = free_actions_.back();
  free_actions_.pop_back();
  actions_[slot].swap(action);
  // std::push_heap would read the new entry back just after writing it, which stalls the CPU.
  std::size_t hole = due_.size();
  due_.emplace_back();
  for (; hole > 0 && due_[(hole - 1) / 2].time > time; hole = (hole - 1) / 2)
    due_[hole] = due_[(hole - 1) / 2];
  due_[hole] = {time, serial_++, slot};
}

void EventQueue::after(Seconds delay, Action action) { at(later(now_, delay), std::move(action)); }

void EventQueue::run_next() {
  const Entry entry = due_.front();
  std::pop_heap(due_.begin(), due_.end());
  due_.pop_back();
  now_ = entry.time;
  const Action action = std::move(actions_[entry.action]);
  free_actions_.push_back(entry.action);
  action();
}

}  // namespace moesim
