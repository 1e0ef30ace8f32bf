// What routing a batch comes to: times, bytes sent, and assignments served or dropped.
#pragma once

#include <vector>

#include "core/units.hpp"

namespace moesim {

// What the average GPU of a stage sends.
struct LinkBytes {
  Bytes nvlink;
  Bytes network;
  Bytes pcie;  // to GPUs of its own node that NVLink does not reach

  void add(const LinkBytes& other, double times = 1) {
    pcie += other.pcie * times;
    nvlink += other.nvlink * times;
    network += other.network * times;
  }
};

// The time of collectives, by the farthest class of link that each crosses.
struct LinkTimes {
  Seconds nvlink{};  // or PCIe, in a node without it
  Seconds network{};

  Seconds total() const { return nvlink + network; }
};

// These are of one MoE layer, or sums over layers.
struct ExpertTime {
  Seconds slowest{};   // the experts' kernels on the rank that ends last
  Seconds average{};   // and on the average rank
  Seconds exchange{};  // dispatch, combine, and gathering inside a group
  Seconds loading{};   // waiting for weights
  LinkBytes sent;
  Seconds on_network{};  // of `exchange`, in collectives that leave their node

  void add(const ExpertTime& other) {
    slowest += other.slowest;
    average += other.average;
    exchange += other.exchange;
    loading += other.loading;
    sent.add(other.sent);
    on_network += other.on_network;
  }
};

// Counts that grow in step with the tokens.
struct AssignmentCounts {
  double asked = 0;
  double extra = 0;  // of those, by soft selection
  double rerouted = 0;
  double dropped = 0;
  double lost_to_faults = 0;   // of those
  double tokens_hit = 0;       // that had an assignment dropped
  double tokens_unserved = 0;  // that had all of them dropped
  double gate_moved = 0;
  double gate_lost = 0;
  double capacity = 0;
  double stand_ins = 0;

  void add(const AssignmentCounts& other, double times = 1) {
    asked += other.asked * times;
    extra += other.extra * times;
    rerouted += other.rerouted * times;
    dropped += other.dropped * times;
    lost_to_faults += other.lost_to_faults * times;
    tokens_hit += other.tokens_hit * times;
    tokens_unserved += other.tokens_unserved * times;
    gate_moved += other.gate_moved * times;
    gate_lost += other.gate_lost * times;
    capacity += other.capacity * times;
    stand_ins += other.stand_ins * times;
  }
};

struct ExpertOutcome {
  ExpertTime time;
  AssignmentCounts assignments;
  double touched = 0;    // experts with work
  double imbalance = 0;  // the busiest rank's assignments / the average rank's

  void add(const ExpertOutcome& other) {
    time.add(other.time);
    assignments.add(other.assignments);
    touched += other.touched;
    imbalance += other.imbalance;
  }
};

// One layer rank by rank, for a timeline.
struct LayerDetail {
  struct Rank {
    Seconds time{};
    double rows = 0;
    int hottest_expert = -1;
    double hottest_rows = 0;
  };

  ExpertTime time;
  std::vector<Rank> ranks;
};

}  // namespace moesim
