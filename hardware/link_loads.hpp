// The bytes that a collective puts on each link of a topology.
#pragma once

#include <vector>

#include "hardware/topology.hpp"

namespace moesim {

// What a collective asks of the links, whatever the profile. Link times are at the full rate, for
// each byte of the collective's size (in an exchange: of one message).
struct LinkLoad {
  int ranks = 1;
  Seconds hops{};       // link latency on the critical path of a small message
  Seconds ring_hops{};  // and of a large one
  Seconds nvlink{};     // the busiest NVLink
  Seconds network{};    // the busiest of all other links
  Seconds tokens{};     // to move the busiest sender's tokens over NVLink once
  int hosts = 1;        // that a ring spans in one node, which may be a rack
};

using GpuGroup = std::vector<GpuId>;

// One pass round a ring, as in an all-gather or a reduce-scatter.
LinkLoad ring_load(const Topology& topology, const GpuGroup& group,
                   const std::vector<GpuGroup>& alongside);
// Two passes; small messages go up and down a tree of the NVLink domains.
LinkLoad all_reduce_load(const Topology& topology, const GpuGroup& group,
                         const std::vector<GpuGroup>& alongside);
LinkLoad send_load(const Topology& topology, GpuId from, GpuId to);

// Messages among the ranks of a group, in row-major matrices with a row for each sender.
struct TokenTraffic {
  std::vector<float> to_rank;    // ranks x ranks
  std::vector<float> to_domain;  // ranks x domains; only the normal mode reads it
};

// The links of one group, arranged so that an uneven all-to-all takes one pass over its matrix.
// Groups alongside are taken to send as much as this one.
class ExchangeLinks {
 public:
  ExchangeLinks(const Topology& topology, const GpuGroup& group,
                const std::vector<GpuGroup>& alongside);

  int ranks() const { return static_cast<int>(domain_of_.size()); }
  int domains() const { return static_cast<int>(members_.size()); }
  int domain_of(int rank) const { return domain_of_[rank]; }
  Tier farthest() const { return farthest_; }

  // Each message goes straight to its rank.
  LinkLoad direct(const TokenTraffic& traffic) const;
  // A token goes to the rank in its sender's place in each domain, which hands it on.
  LinkLoad relayed(const TokenTraffic& traffic) const;

 private:
  struct Peer {
    int rank = 0;
    int tier = 0;
  };

  // A link, and the ports (tier x ranks + rank) whose traffic crosses it.
  struct SharedLink {
    bool nvlink = false;
    Seconds per_byte{};
    std::vector<int> ports;
  };

  struct PortTotals {
    explicit PortTotals(int ranks) : out(kTiers * ranks), in(kTiers * ranks) {}
    std::vector<float> out;
    std::vector<float> in;
  };

  void find_domains(const Topology& topology, const GpuGroup& group);
  void find_peers(const Topology& topology, const GpuGroup& group);
  void find_links(const Topology& topology, const GpuGroup& group,
                  const std::vector<GpuGroup>& alongside);
  int relay(int lane, int domain) const;
  LinkLoad busiest(const PortTotals& totals) const;
  void add_mesh_link(float messages, LinkLoad& load) const;

  std::vector<int> domain_of_;
  std::vector<int> lane_of_;  // a rank's place in its domain
  std::vector<std::vector<int>> members_;
  int lanes_ = 0;
  Tier farthest_ = Tier::kNvlink;
  int usual_tier_ = 0;
  std::vector<std::vector<Peer>> near_peers_;  // those nearer than the usual tier
  std::vector<Peer> relays_;                   // ranks x domains
  std::vector<SharedLink> links_;
  Seconds hops_{};
  Seconds nvlink_per_byte_{};
  int mesh_links_ = 0;  // of a GPU
};

}  // namespace moesim
