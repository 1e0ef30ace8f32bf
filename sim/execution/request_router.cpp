#include "sim/execution/request_router.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "sim/scenario/modality.hpp"

namespace moesim {
namespace {

// Assumptions about clients: how long one waits while no replica is up, and before it sends again
// after a rejection.
constexpr Duration kPatience = std::chrono::minutes{10};
constexpr Duration kBackOff = std::chrono::seconds{1};

}  // namespace

RequestRouter::RequestRouter(World& world, const Siting& siting, RequestSource& source)
    : world_(&world),
      source_(&source),
      fleet_(world, siting, *this),
      coalescer_(world.scenario.controls, world.events,
                 [this](std::span<Sequence* const> together) { place(together); }),
      frontend_(world.scenario) {
  expect_next();
}

void RequestRouter::expect_next() {
  if (std::optional<Request> request = source_->next()) {
    expect(std::move(*request), true);
  } else if (!world_->scenario.workload.concurrency) {
    world_->recorder.arrivals_ended(waiting());
  }
}

void RequestRouter::expect(Request request, bool from_stream) {
  if (free_.empty()) free_.push_back(&sequences_.emplace_back());
  Sequence* sequence = free_.back();
  free_.pop_back();
  *sequence = {.request = std::move(request)};
  if (world_->scenario.deployment.phase == Phase::kPrefill) sequence->request.output_tokens = 1;
  detail::modality_of(world_->model).set_lengths(sequence->request);
  const Duration arrival = sequence->request.arrival;
  if (!from_stream) return world_->events.at(arrival, [this, sequence] { arrive(*sequence); });
  world_->events.at(arrival, [this, sequence] {
    arrive(*sequence);
    expect_next();
  });
}

void RequestRouter::arrive(Sequence& sequence) {
  const Request& request = sequence.request;
  world_->recorder.arrived(request);
  if (!fleet_.could_ever_run(request)) return end(sequence, Ending::kTooLong);
  if (world_->routing_controls != nullptr) world_->routing_controls->decide(sequence);
  const Seconds frontend = frontend_.take(request.input_tokens, world_->events.now());
  // Never at once, so that all that arrive at this instant do so first.
  world_->events.after(std::max<Seconds>(frontend, Duration{1}),
                       [this, &sequence] { coalescer_.add(sequence); });
}

void RequestRouter::place(std::span<Sequence* const> together) {
  if (enqueue(together)) return;
  for (Sequence* sequence : together) park(*sequence);
}

// False if no replica that could take them is up.
bool RequestRouter::enqueue(std::span<Sequence* const> together) {
  const std::optional<RankId> seat = fleet_.choose(*together[0], together[0]->kv_holder != nullptr);
  if (!seat) return false;
  for (Sequence* sequence : together) {
    sequence->seat = *seat;
    fleet_.scheduler(*seat).enqueue(*sequence, world_->events.now());
  }
  fleet_.replicas()[seat->replica].wake();
  return true;
}

void RequestRouter::park(Sequence& sequence) {
  parked_.push_back({&sequence, world_->events.now()});
  world_->events.after(kPatience, [this] {
    while (!parked_.empty() && parked_.front().since + kPatience <= world_->events.now()) {
      Sequence& oldest = *parked_.front().sequence;
      parked_.pop_front();
      release_held(oldest);
      end(oldest, Ending::kFailed);
    }
  });
}

void RequestRouter::prefilled(Sequence& sequence) {
  sequence.holder_seat = sequence.seat;
  if (frontend_.hand_off() == Seconds{}) return place(std::array{&sequence});
  world_->events.after(frontend_.hand_off(), [this, &sequence] { place(std::array{&sequence}); });
}

// Each GPU of the decode rank fetches its own part of the cache.
std::vector<Transfer> RequestRouter::kv_transfers(const Sequence& sequence) {
  const Replica& from = fleet_.replicas()[sequence.holder_seat.replica];
  const Replica& to = fleet_.replicas()[sequence.seat.replica];
  const auto gpu = [](const Replica& replica, RankId seat, int index) {
    const Pool& pool = replica.pool();
    return replica.first_gpu() + index / pool.tp * pool.stage_gpus() +
           seat.rank % pool.dp * pool.tp + index % pool.tp;
  };
  const int senders = from.pool().tp * from.pool().pp;
  const int receivers = to.pool().tp * to.pool().pp;
  const int flows = std::max(senders, receivers);
  const MemoryPlan& memory = to.memory_plan();
  const Bytes each =
      memory.cached.value_or(memory.footprint).of(sequence.computed) * receivers / flows;
  std::vector<Transfer> transfers;
  transfers.reserve(flows);
  for (int flow = 0; flow < flows; ++flow) {
    transfers.push_back(
        {world_->network.topology().path(gpu(from, sequence.holder_seat, flow * senders / flows),
                                         gpu(to, sequence.seat, flow * receivers / flows)),
         each});
  }
  world_->recorder.transferred_kv(each * flows);
  return transfers;
}

void RequestRouter::wants_kv(Sequence& sequence, Scheduler& receiver) {
  const std::int64_t serial = transfers_[&sequence] = ++transfer_serial_;
  world_->network.send(kv_transfers(sequence), [this, &sequence, &receiver, serial] {
    const auto found = transfers_.find(&sequence);
    if (found == transfers_.end() || found->second != serial) return;
    Replica& replica = fleet_.replicas()[sequence.seat.replica];
    if (replica.halted()) return;
    transfers_.erase(found);
    release_held(sequence);
    receiver.received(sequence, world_->events.now());
    replica.wake();
  });
}

void RequestRouter::release_held(Sequence& sequence) {
  if (sequence.kv_holder == nullptr) return;
  sequence.kv_holder->release_held(sequence);
  fleet_.replicas()[sequence.holder_seat.replica].wake();
}

void RequestRouter::completed(Sequence& sequence) { end(sequence, Ending::kCompleted); }

void RequestRouter::end(Sequence& sequence, Ending ending) {
  const Duration now = world_->events.now();
  world_->recorder.ended(sequence, ending, now);
  world_->observer.ended(sequence, ending, now);
  std::optional<Request> next =
      source_->after(sequence.request, ending == Ending::kCompleted ? now : now + kBackOff);
  if (next) expect(std::move(*next), false);
  free_.push_back(&sequence);
}

void RequestRouter::abandon(int replica) {
  fleet_.list(replica, false);
  for (Sequence* sequence : fleet_.replicas()[replica].evacuate()) {
    transfers_.erase(sequence);
    release_held(*sequence);
    if (sequence->retries >= world_->scenario.faults.retries) {
      end(*sequence, Ending::kFailed);
      continue;
    }
    ++sequence->retries;
    sequence->computed = sequence->generated = 0;
    sequence->first_token_at.reset();
    world_->recorder.retried();
    place(std::array{sequence});
  }
}

void RequestRouter::readmit(int replica) {
  fleet_.list(replica, true);
  // A request that still has nowhere to go keeps the deadline that it had.
  for (const Parked& parked : std::exchange(parked_, {})) {
    if (!enqueue(std::array{parked.sequence})) parked_.push_back(parked);
  }
}

std::int64_t RequestRouter::waiting() const {
  auto waiting = std::ssize(parked_);
  for (const Replica& replica : fleet_.replicas()) {
    for (const Scheduler& scheduler : replica.schedulers()) waiting += scheduler.waiting();
  }
  return waiting;
}

}  // namespace moesim
