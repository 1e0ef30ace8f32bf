// Times bulk transfers, such as KV caches and expert weights, over the topology's shared links.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "hardware/topology.hpp"
#include "sim/events/event_queue.hpp"

namespace moesim {

enum class Cargo { kWeights, kKvHandOff, kKvLoad, kKvWrite, kCollective };

struct Transfer {
  std::vector<LinkId> path;
  Bytes size;
  Cargo cargo = Cargo::kWeights;
  int replica = -1;  // that it is for, if it is for one
};

// What one replica has sent over a link for one purpose.
struct LinkUse {
  Cargo cargo = Cargo::kWeights;
  int replica = -1;
  Bytes size;
};

namespace detail {
void add_use(std::vector<LinkUse>& uses, const LinkUse& more);
}  // namespace detail

// Bulk transfers as flows that share links max-min fairly. A replica's collectives count as one
// more flow on its links, for the share of the time that they run.
class Network {
 public:
  Network(const Topology& topology, EventQueue& events);

  const Topology& topology() const { return *topology_; }
  bool idle() const { return flows_.empty(); }
  Bytes carried(LinkId link) const { return links_[link].carried; }
  const std::vector<LinkUse>& uses(LinkId link) const { return links_[link].uses; }

  // Calls `done` when the last of them has arrived.
  void send(std::vector<Transfer> transfers, std::function<void()> done);
  // The same, for transfers that may be given up: cancel() with that `owner`, which is over 0.
  void send(std::vector<Transfer> transfers, std::function<void()> done, int owner);
  void cancel(int owner);

  // For transfers that a step waits for: the time of their busiest link, beside today's flows.
  Seconds wait_for(std::span<const Transfer> transfers);
  // The same time, for transfers that may never be made.
  Seconds estimate(std::span<const Transfer> transfers) const;

  // What the flows add to collectives that take `alone` on these links, in a step of `step`.
  Seconds contend(std::span<const LinkId> links, Seconds alone, Seconds step);

  // Told of each flow as it ends, with the time at which it began.
  using FlowListener = std::function<void(const Transfer&, Duration start)>;
  void listen(FlowListener listener) { listener_ = std::move(listener); }

  // Multiplies the time that bytes take on the link.
  void slow(LinkId link, double factor);
  double slowdown(LinkId link) const {
    return topology_->links()[link].bandwidth / links_[link].bandwidth;
  }

 private:
  struct Delivery {
    int flows = 0;
    Seconds latency{};
    std::function<void()> done;
    int owner = 0;
  };

  struct Flow : Transfer {
    Duration start{};
    Bytes left;
    Bandwidth rate;
    std::shared_ptr<Delivery> delivery;
  };

  struct LinkState {
    Bandwidth bandwidth;
    int flows = 0;
    Bytes carried;
    double collective_share = 0;  // of the time
    Duration collective_until{};
    // While rates are being shared out.
    Bandwidth spare;
    int unsettled = 0;
    mutable Bytes asked = {};  // during an estimate
    std::vector<LinkUse> uses = {};
  };

  void count(const Transfer& transfer, Bytes size);
  void advance();
  void share_out();
  void schedule_next();
  void finish_due();

  const Topology* topology_;
  EventQueue* events_;
  std::vector<LinkState> links_;
  std::vector<Flow> flows_;
  std::vector<Flow*> unsettled_;  // scratch space
  FlowListener listener_;
  Duration advanced_to_{};
  std::uint64_t plan_ = 0;  // events of earlier plans are stale
};

}  // namespace moesim
