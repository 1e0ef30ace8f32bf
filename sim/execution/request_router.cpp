#include "sim/execution/request_router.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "sim/scenario/modality.hpp"

namespace moesim {
namespace {

// Assumed: how long a client waits while no replica is up.
constexpr Duration kPatience = std::chrono::minutes{10};

}  // namespace

RequestRouter::RequestRouter(World& world, const Siting& siting, RequestSource& source)
    : world_(&world),
      source_(&source),
      fleet_(world, siting, *this),
      coalescer_(world.scenario.controls, world.events,
                 [this](std::span<Sequence* const> together) { place(together); }),
      frontend_(world.scenario) {
  for (const RequestClass& each : world.scenario.workload.all_classes())
    clients_.push_back(each.clients);
  expect_next();
}

void RequestRouter::expect_next() {
  if (std::optional<Request> request = source_->next()) {
    expect(std::move(*request), true);
  } else if (!world_->scenario.workload.concurrency) {
    world_->recorder.arrivals_ended(waiting());
  }
}

Sequence& RequestRouter::make_sequence(Request request) {
  if (free_.empty()) free_.push_back(&sequences_.emplace_back());
  Sequence& sequence = *free_.back();
  free_.pop_back();
  return sequence = {.request = std::move(request), .serial = ++attempts_};
}

void RequestRouter::expect(Request request, bool from_stream) {
  Sequence* sequence = &make_sequence(std::move(request));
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
  send(sequence);
}

void RequestRouter::send(Sequence& sequence) {
  set_client_timers(sequence);
  if (world_->routing_controls != nullptr) world_->routing_controls->decide(sequence);
  const Seconds frontend = frontend_.take(sequence.request.input_tokens, world_->events.now());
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
  fleet_.replicas()[seat->replica].wake_for_arrival();
  Scheduler& rank = fleet_.scheduler(*seat);
  const std::optional<int>& limit = world_->scenario.deployment.max_queued_requests;
  for (Sequence* sequence : together) {
    // One that a prefill pool has taken in is not turned away by the next.
    if (limit && rank.waiting() >= *limit && sequence->kv_holder == nullptr) {
      give_up(*sequence, Ending::kQueueFull);
      dropped(*sequence);
      continue;
    }
    sequence->seat = *seat;
    rank.enqueue(*sequence, world_->events.now());
    if (sequence->abandoned) rank.look_for_abandoned();
  }
  return true;
}

void RequestRouter::park(Sequence& sequence) {
  parked_.push_back({&sequence, world_->events.now()});
  world_->events.after(kPatience, [this] {
    while (!parked_.empty() && parked_.front().since + kPatience <= world_->events.now()) {
      Sequence& oldest = *parked_.front().sequence;
      parked_.pop_front();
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
         each, Cargo::kKvHandOff, sequence.seat.replica});
  }
  world_->recorder.transferred_kv(each * flows);
  return transfers;
}

// A failure of its replica ends a transfer.
bool RequestRouter::transfer_stands(const Sequence& sequence, std::int64_t serial) const {
  const auto found = transfers_.find(&sequence);
  return found != transfers_.end() && found->second == serial;
}

void RequestRouter::wants_kv(Sequence& sequence, Scheduler& receiver) {
  const std::int64_t serial = transfers_[&sequence] = ++transfer_serial_;
  world_->network.send(kv_transfers(sequence), [this, &sequence, &receiver, serial] {
    if (!transfer_stands(sequence, serial)) return;
    Replica& replica = fleet_.replicas()[sequence.seat.replica];
    if (replica.halted()) return;
    transfers_.erase(&sequence);
    release_held(sequence);
    receiver.received(sequence, world_->events.now());
    replica.wake();
  });
}

void RequestRouter::loads_kv(Sequence& sequence, Scheduler& rank, detail::KvLoad& load) {
  if (load.layerwise) return world_->network.send(std::move(load.transfers), [] {});
  const std::int64_t serial = transfers_[&sequence] = ++transfer_serial_;
  const auto arrived = [this, &sequence, &rank, serial] {
    if (!transfer_stands(sequence, serial)) return;
    transfers_.erase(&sequence);
    fleet_.replicas()[sequence.seat.replica].wake();
    rank.loaded(sequence);
  };
  world_->events.after(load.latency,
                       [this, arrived, transfers = std::move(load.transfers)]() mutable {
                         world_->network.send(std::move(transfers), arrived);
                       });
}

void RequestRouter::release_held(Sequence& sequence) {
  if (sequence.kv_holder == nullptr) return;
  sequence.kv_holder->release_held(sequence);
  fleet_.replicas()[sequence.holder_seat.replica].wake();
}

void RequestRouter::completed(Sequence& sequence) { end(sequence, Ending::kCompleted); }

void RequestRouter::end(Sequence& sequence, Ending ending) {
  if (!sequence.abandoned) end_for_client(sequence, ending);
  dropped(sequence);
}

void RequestRouter::dropped(Sequence& sequence) {
  release_held(sequence);
  sequence.serial = 0;
  free_.push_back(&sequence);
}

void RequestRouter::abandon(int replica) {
  fleet_.list(replica, false);
  for (Sequence* sequence : fleet_.replicas()[replica].evacuate()) {
    transfers_.erase(sequence);
    release_held(*sequence);
    if (sequence->abandoned || sequence->retries >= world_->scenario.faults.retries) {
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
  place_parked();
}

void RequestRouter::place_parked() {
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
