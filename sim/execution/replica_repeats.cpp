// Takes a replica's like steps many at once.
#include <algorithm>
#include <limits>

#include "sim/execution/replica.hpp"

namespace moesim {
namespace {

// These trade speed for agreement with single steps. As the contexts grow, the last of the repeats
// would have been longer than the first by at most this share.
constexpr double kMostDrift = 0.002;
// They are recorded when they end, so they last at most this share of the run so far.
constexpr double kMostOfRun = 1.0 / 1024;

}  // namespace

int Replica::steps_alike() const {
  int steps = std::numeric_limits<int>::max();
  for (const Scheduler* scheduler : scheduler_list_)
    steps = std::min(steps, scheduler->steps_alike());
  return steps;
}

// Whether this step is watched or, at the last step's pace, one of that many more.
bool Replica::watched_within(int steps) const {
  if (!world_->observer.wants_details()) return false;
  const Duration now = world_->events.now();
  const Duration pace = to_clock(microbatches_[0].in_flight.total());
  for (int step = 0; step <= steps && step * pace <= kMostOfRun * now; ++step) {
    if (world_->observer.watches(now + step * pace)) return true;
  }
  return false;
}

int Replica::steps_as_long(const StepOutcome& outcome) const {
  double context = 0;
  for (const Scheduler* scheduler : scheduler_list_)
    context += static_cast<double>(scheduler->decoding().context());
  const double reading_s =
      outcome.terms[detail::term::kCacheReads] + outcome.terms[detail::term::kDecodeAttention];
  const double growth_s = reading_s * outcome.requests / context;  // in each step
  const double step_s = in_seconds(outcome.time.total());
  double steps = std::min(1e6, kMostOfRun * in_seconds(world_->events.now()) / step_s);
  if (growth_s > 0) steps = std::min(steps, kMostDrift * step_s / growth_s);
  return static_cast<int>(steps);
}

// That many steps have ended, and the next is in flight. No more follow it.
void Replica::take_repeats(int steps) {
  repeats_.steps = 0;
  if (steps == 0) return;
  const auto& [left, length, outcome] = repeats_;
  Microbatch& batch = microbatches_[0];
  for (Scheduler* scheduler : scheduler_list_)
    scheduler->repeat_step(steps, last_start_ + length, length);
  model_->repeated({.ranks = batch.steps, .replica = index_}, steps);
  batch.elapsed.add(outcome.time, steps);
  use_.steps += steps;
  use_.busy += outcome.time.total() * steps;
  record_step(0, outcome, steps);
  for (int step = 1; world_->observer.wants_details() && step <= steps; ++step) {
    const Duration start = last_start_ + step * length;
    const Duration end = start + length;
    if (!world_->observer.watches(start)) continue;
    world_->observer.stepped({pool_, first_gpu_, start, outcome.time, outcome.sent, outcome.tokens,
                              0, outcome.requests, detail_, outcome.time, std::span(&end, 1)});
  }
  batch.started_at = last_start_ += steps * length;
  stage_free_at_[0] = last_start_ + length;
}

void Replica::stop_repeating(int planned_ahead) {
  if (repeats_.steps == 0) return;
  const Duration passed = std::max(Duration{}, world_->events.now() - last_start_ - Duration{1});
  const auto ended = static_cast<int>(passed / repeats_.length);
  const int left = repeats_.steps - ended;
  take_repeats(ended);
  repeats_.steps = std::min(left, planned_ahead);
  if (repeats_.steps == left) return;  // they end when they would have
  ++epoch_;
  schedule_finish(0, stage_free_at_[0] + repeats_.steps * repeats_.length);
}

}  // namespace moesim
