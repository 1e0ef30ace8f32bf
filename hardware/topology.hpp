#pragma once

#include <span>
#include <string>
#include <vector>

#include "hardware/cluster.hpp"

namespace moesim {

using GpuId = int;
using LinkId = int;

enum class LinkKind { kNvlink, kPcie, kNic, kSpine, kSsd };

// One direction of a cable or bus.
struct Link {
  LinkKind kind = LinkKind::kNvlink;
  Bandwidth bandwidth;
  Seconds latency{};
};

// The graph of GPUs, hosts, NICs and switches. Safe to share between threads.
class Topology {
 public:
  // The parts share the first one's fabric, and their GPUs are numbered in this order.
  explicit Topology(const std::vector<Cluster>& parts);

  int gpus() const;
  int node_of(GpuId gpu) const;
  // GPUs with the same domain reach each other over NVLink.
  int domain_of(GpuId gpu) const;

  std::span<const Link> links() const;
  std::string link_name(LinkId link) const;
  std::vector<LinkId> path(GpuId from, GpuId to) const;
  std::vector<LinkId> path_from_host(GpuId to) const;
  std::vector<LinkId> path_from_ssd(GpuId to) const;
};

}  // namespace moesim
