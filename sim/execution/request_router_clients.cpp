// What a request's client does: it times out, tries again, cancels, and sends its next request.
//
// A client that gives up does not wait for the server. Its attempt is marked as abandoned, and goes
// on until the rank that has it drops it.
#include <cmath>

#include "sim/execution/request_router.hpp"

namespace moesim {
namespace {

// Assumed: how long after a failure a client sends its next request.
constexpr Duration kPauseAfterFailure = std::chrono::seconds{1};

}  // namespace

void RequestRouter::set_client_timers(Sequence& sequence) {
  const Request& request = sequence.request;
  const std::optional<Clients>& clients = clients_[request.request_class];
  if (!clients) return;
  const auto give_up_after = [&](Seconds wait, Ending ending, bool after_first_token) {
    world_->events.after(wait, [=, this, &sequence, serial = sequence.serial] {
      if (sequence.serial == serial && (after_first_token || !sequence.first_token_at))
        give_up(sequence, ending);
    });
  };
  if (clients->timeout_s) give_up_after(Seconds{*clients->timeout_s}, Ending::kTimedOut, true);
  if (clients->first_token_timeout_s)
    give_up_after(Seconds{*clients->first_token_timeout_s}, Ending::kTimedOut, false);
  // Each attempt draws the same, so a cancellation counts from the first.
  Rng rng = Seed(world_->scenario.seed).stream("cancellations", request.id);
  if (!rng.chance(clients->cancel_share)) return;
  const Seconds waited = world_->events.now() - request.arrival;
  give_up_after(std::max(Seconds{}, Seconds{clients->cancel_after_s.draw(rng)} - waited),
                Ending::kCancelled, true);
}

// The wait before a retry is cut by up to a quarter at random, as OpenAI's Python client does.
void RequestRouter::give_up(Sequence& sequence, Ending ending) {
  if (std::exchange(sequence.abandoned, true)) return;
  tell_rank_of_abandoned(sequence);
  const Clients clients = clients_[sequence.request.request_class].value_or(Clients{});
  if (ending == Ending::kCancelled || sequence.earlier_attempts >= clients.retries)
    return end_for_client(sequence, ending);
  Sequence& again = make_sequence(sequence.request);
  again.earlier_attempts = sequence.earlier_attempts + 1;
  world_->recorder.sent_again();
  const double jitter =
      1 - Seed(world_->scenario.seed).stream("retries", again.serial).uniform() / 4;
  world_->events.after(Seconds{std::ldexp(clients.backoff_s, sequence.earlier_attempts) * jitter},
                       [this, &again] { send(again); });
}

// In a pipeline, any of the rank's microbatches may have it by now.
void RequestRouter::tell_rank_of_abandoned(const Sequence& sequence) {
  if (sequence.seat.replica < 0) return;
  Replica& replica = fleet_.replicas()[sequence.seat.replica];
  replica.wake();
  for (Scheduler* rank : replica.ranks()) rank->look_for_abandoned();
}

void RequestRouter::end_for_client(Sequence& sequence, Ending ending) {
  const Duration now = world_->events.now();
  world_->recorder.ended(sequence, ending, now);
  if (world_->observer.wants_details()) sequence.request.list_block_hashes();
  world_->observer.ended(sequence, ending, now);
  const bool failed = ending != Ending::kCompleted && ending != Ending::kCancelled;
  std::optional<Request> next =
      source_->after(sequence.request, failed ? now + kPauseAfterFailure : now);
  for (; next; next = source_->also_after()) expect(std::move(*next), false);
}

}  // namespace moesim
