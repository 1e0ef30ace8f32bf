// A request's path through the deployment.
#pragma once

#include <deque>
#include <memory>
#include <unordered_map>
#include <vector>

#include "sim/execution/fleet.hpp"
#include "sim/execution/frontend.hpp"
#include "sim/scheduling/request_coalescer.hpp"

namespace moesim {

// Takes each request from its arrival to its end: to a rank, from one pool to the other, and to
// another replica if its own fails.
class RequestRouter final : SchedulerListener {
 public:
  RequestRouter(World& world, const Siting& siting, RequestSource& source);
  RequestRouter(const RequestRouter&) = delete;
  RequestRouter& operator=(const RequestRouter&) = delete;
  ~RequestRouter() override = default;

  Fleet& fleet() { return fleet_; }
  const RequestCoalescer& coalescer() const { return coalescer_; }
  [[deprecated("now coalescer()")]] const RequestCoalescer& gatherer() const { return coalescer_; }
  bool done() const { return free_.size() == sequences_.size(); }
  // Requests that no step has yet begun, or that were sent back.
  std::int64_t waiting() const;

  // The replica is known to be down: its requests are retried elsewhere, or rejected.
  void abandon(int replica);
  void readmit(int replica);
  // Call when a replica has begun to take requests.
  void place_parked();

 private:
  struct Parked {
    Sequence* sequence;
    Duration since;
  };

  void completed(Sequence& sequence) override;
  void prefilled(Sequence& sequence) override;
  void wants_kv(Sequence& sequence, Scheduler& receiver) override;

  void loads_kv(Sequence& sequence, Scheduler& rank, detail::KvLoad& load) override;
  void dropped(Sequence& sequence) override;

  // The clients' side, in request_router_clients.cpp.
  void set_client_timers(Sequence& sequence);
  void give_up(Sequence& sequence, Ending ending);
  void tell_rank_of_abandoned(const Sequence& sequence);
  void end_for_client(Sequence& sequence, Ending ending);

  Sequence& make_sequence(Request request);
  void send(Sequence& sequence);
  bool transfer_stands(const Sequence& sequence, std::int64_t serial) const;
  void expect_next();
  void expect(Request request, bool from_stream);
  void arrive(Sequence& sequence);
  void place(std::span<Sequence* const> together);
  bool enqueue(std::span<Sequence* const> together);
  void park(Sequence& sequence);
  void release_held(Sequence& sequence);
  void end(Sequence& sequence, Ending ending);
  std::vector<Transfer> kv_transfers(const Sequence& sequence);

  World* world_;
  RequestSource* source_;
  Fleet fleet_;
  RequestCoalescer coalescer_;
  detail::Frontend frontend_;
  std::deque<Sequence> sequences_;
  std::vector<Sequence*> free_;
  std::deque<Parked> parked_;                                    // while no replica is up
  std::unordered_map<const Sequence*, std::int64_t> transfers_;  // in flight, by serial number
  std::int64_t transfer_serial_ = 0;
  std::int64_t attempts_ = 0;
  std::vector<std::optional<Clients>> clients_;  // by class
};

using Dispatcher [[deprecated("now RequestRouter")]] = RequestRouter;

}  // namespace moesim
