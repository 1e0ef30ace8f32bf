#include "sim/events/event_queue.hpp"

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
  actions_[free_actions_.back()] = std::move(action);
  due_.push({time, serial_++, free_actions_.back()});
  free_actions_.pop_back();
}

void EventQueue::after(Seconds delay, Action action) { at(later(now_, delay), std::move(action)); }

void EventQueue::run_next() {
  const Entry entry = due_.top();
  due_.pop();
  now_ = entry.time;
  const Action action = std::move(actions_[entry.action]);
  free_actions_.push_back(entry.action);
  action();
}

}  // namespace moesim
