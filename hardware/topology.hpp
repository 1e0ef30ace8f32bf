// How GPUs are wired to each other and to storage, and the paths between them.
#pragma once

#include <algorithm>
#include <array>
#include <map>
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

// Links come in pairs, one for each direction.
constexpr LinkId opposite(LinkId link) { return link ^ 1; }

// Where the path between two GPUs turns round.
enum class Tier { kNvlink, kPcie, kLeaf, kSpine };
inline constexpr std::array kTiersNearestFirst{Tier::kNvlink, Tier::kPcie, Tier::kLeaf,
                                               Tier::kSpine};
constexpr int kTiers = kTiersNearestFirst.size();

// Its place in that list.
constexpr int distance_of(Tier tier) {
  return static_cast<int>(std::ranges::find(kTiersNearestFirst, tier) - kTiersNearestFirst.begin());
}
constexpr Tier nearer(Tier a, Tier b) { return distance_of(a) < distance_of(b) ? a : b; }
constexpr Tier farther(Tier a, Tier b) { return distance_of(a) < distance_of(b) ? b : a; }
constexpr bool crosses_network(Tier tier) { return tier == Tier::kLeaf || tier == Tier::kSpine; }

// What the fabric is built from; nothing for a single node.
struct FabricParts {
  int nics = 0;
  int switches = 0;
  int cables = 0;
};

// The graph of GPUs, hosts, NICs and switches. Safe to share between threads.
class Topology {
 public:
  // The parts share the first one's fabric, and their GPUs are numbered in this order.
  explicit Topology(const std::vector<Cluster>& parts);

  int gpus() const { return static_cast<int>(positions_.size()); }
  const Gpu& gpu(GpuId id) const { return gpu_types_[positions_[id].part]; }
  const Fabric& fabric() const { return fabric_; }
  const FabricParts& fabric_parts() const { return fabric_parts_; }

  int node_of(GpuId gpu) const { return positions_[gpu].node; }
  int host_gpus(GpuId gpu) const { return positions_[gpu].host_gpus; }
  // GPUs with the same domain reach each other over NVLink.
  int domain_of(GpuId gpu) const { return positions_[gpu].domain; }
  Tier tier(GpuId from, GpuId to) const;
  // In a mesh, the links of a GPU: one to each other GPU of its node. Otherwise 0.
  int mesh_links(GpuId gpu) const { return static_cast<int>(positions_[gpu].to_peers.size()); }

  std::span<const Link> links() const { return links_; }
  std::string link_name(LinkId link) const;
  // The links from a tier's switch down to a GPU. Their opposites lead up to it.
  std::span<const LinkId> descent(Tier tier, GpuId to) const;
  std::vector<LinkId> path(GpuId from, GpuId to) const;
  std::vector<LinkId> path_from_host(GpuId to) const { return positions_[to].from_host; }
  std::vector<LinkId> path_from_ssd(GpuId to) const { return positions_[to].from_ssd; }
  // Empty unless the first part has a store of KV.
  std::vector<LinkId> path_from_store(GpuId to) const;
  Seconds latency(std::span<const LinkId> path) const;

 private:
  class Builder;

  struct Position {
    int part = 0;
    int node = 0;
    int domain = 0;
    int leaf = 0;
    std::array<std::vector<LinkId>, kTiers> descents;
    std::vector<LinkId> from_host;
    std::vector<LinkId> from_ssd;
    std::map<GpuId, LinkId> to_peers;  // in a mesh
    int host_gpus = 0;
  };

  Fabric fabric_;
  FabricParts fabric_parts_;
  std::vector<Gpu> gpu_types_;
  std::vector<Position> positions_;
  std::vector<Link> links_;
  std::vector<std::string> cable_names_;
  LinkId store_link_ = -1;
};

}  // namespace moesim
