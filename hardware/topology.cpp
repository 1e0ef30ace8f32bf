#include "hardware/topology.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/breadth_first_search.hpp>
#include <cmath>
#include <numeric>

#include "core/error.hpp"

namespace moesim {

// Edges point from the switches down to the GPUs, so that one search from all the switches of a
// tier finds every GPU's way to that tier.
class Topology::Builder {
 public:
  Builder(Topology& topology, const std::vector<Cluster>& parts) : topology_(topology) {
    const Fabric& fabric = topology.fabric_;
    int nics = 0;
    for (const Cluster& part : parts) nics += part.nodes * part.node.nic_count();
    one_switch_ = nics <= fabric.switch_ports && fabric.oversubscription == 1;
    for (const Cluster& part : parts) {
      topology.gpu_types_.push_back(part.node.gpu);
      for (int i = 0; i < part.nodes; ++i) add_node(part.node);
    }
    add_spine(nics);
    find_routes();
  }

 private:
  static constexpr LinkId kWire = -1;  // an edge that is never the bottleneck
  static constexpr int kMaxRails = 8;
  static constexpr Seconds kSsdLatency = microseconds(80);  // assumed for an NVMe read

  struct Edge {
    LinkId link = kWire;
  };
  using Graph =
      boost::adjacency_list<boost::vecS, boost::vecS, boost::directedS, boost::no_property, Edge>;
  using Vertex = Graph::vertex_descriptor;

  struct Leaf {
    Vertex vertex = 0;
    int nics = 0;
  };

  struct Nic {
    Vertex vertex = 0;
    int leaf = 0;
  };

  // The links from each source to each vertex below it.
  struct RouteRecorder : boost::default_bfs_visitor {
    std::vector<std::vector<LinkId>>* routes = nullptr;

    void tree_edge(Graph::edge_descriptor edge, const Graph& graph) const {
      std::vector<LinkId>& route = (*routes)[target(edge, graph)];
      route = (*routes)[source(edge, graph)];
      if (graph[edge].link != kWire) route.push_back(graph[edge].link);
    }
  };

  Vertex vertex() { return add_vertex(graph_); }
  Vertex hub(Tier tier) { return hubs_[distance_of(tier)].emplace_back(vertex()); }

  void connect(Vertex upper, Vertex lower, const Link& link, std::string name) {
    add_edge(upper, lower, Edge{static_cast<LinkId>(topology_.links_.size())}, graph_);
    topology_.links_.insert(topology_.links_.end(), 2, link);
    topology_.cable_names_.push_back(std::move(name));
  }

  int leaf_on(int rail) {
    const Fabric& fabric = topology_.fabric_;
    const double down_share = fabric.oversubscription / (1 + fabric.oversubscription);
    const int room = fabric.switch_ports * (one_switch_ ? 1 : down_share);
    std::optional<int>& open = open_leaves_[rail];
    if (!open || leaves_[*open].nics >= room) {
      open = leaves_.size();
      leaves_.push_back({hub(Tier::kLeaf)});
    }
    ++leaves_[*open].nics;
    return *open;
  }

  std::vector<Nic> add_nics(const Node& node) {
    const Fabric& fabric = topology_.fabric_;
    const int rails = fabric.rails && !one_switch_ ? std::gcd(node.nic_count(), kMaxRails) : 1;
    std::vector<Nic> nics;
    for (int i = 0; i < node.nic_count(); ++i) {
      const Nic& nic = nics.emplace_back(Nic{vertex(), leaf_on(i % rails)});
      connect(leaves_[nic.leaf].vertex, nic.vertex,
              {LinkKind::kNic, fabric.bandwidth(), microseconds(fabric.latency_us)},
              fmt::format("NIC {} of node {}", i, nodes_));
    }
    return nics;
  }

  Vertex add_host(const Node& node) {
    const Vertex root = hub(Tier::kPcie);
    connect(memories_.emplace_back(vertex()), root,
            {LinkKind::kPcie, gb_per_s(node.host_gb_per_s), {}},
            fmt::format("host memory of node {}", nodes_));
    connect(ssds_.emplace_back(vertex()), root,
            {LinkKind::kSsd, gb_per_s(node.ssd_gb_per_s), kSsdLatency},
            fmt::format("SSDs of node {}", nodes_));
    return root;
  }

  void add_gpu(const Node& node, Vertex root, const Nic& nic) {
    const std::vector<Vertex>& domains = hubs_[distance_of(Tier::kNvlink)];
    const GpuId id = topology_.gpus();
    const Vertex gpu = gpus_.emplace_back(vertex());
    const Vertex slot = vertex();
    add_edge(root, slot, graph_);
    add_edge(nic.vertex, slot, graph_);
    connect(slot, gpu,
            {LinkKind::kPcie, gb_per_s(node.pcie_gb_per_s), microseconds(node.pcie_latency_us)},
            fmt::format("PCIe of GPU {}", id));
    if (node.nvlink != Nvlink::kNone) {
      const Seconds half_way = microseconds(node.nvlink_latency_us / 2);
      connect(domains.back(), gpu, {LinkKind::kNvlink, gb_per_s(node.nvlink_gb_per_s), half_way},
              fmt::format("NVLink of GPU {}", id));
    }
    topology_.positions_.push_back({.part = static_cast<int>(topology_.gpu_types_.size()) - 1,
                                    .node = nodes_,
                                    .domain = static_cast<int>(domains.size()) - 1,
                                    .leaf = nic.leaf,
                                    .host_gpus = node.host_gpus()});
  }

  void add_node(const Node& node) {
    const std::vector<Nic> nics = add_nics(node);
    const Vertex root = add_host(node);
    for (int i = 0; i < node.gpus; ++i) {
      if (i % node.gpus_per_domain() == 0) hub(Tier::kNvlink);
      add_gpu(node, root, nics[i * node.nic_count() / node.gpus]);
    }
    if (node.nvlink == Nvlink::kMesh) add_mesh(node);
    ++nodes_;
  }

  // A GPU's "NVLink" stands for all its links together. A pair's traffic also crosses its own link.
  void add_mesh(const Node& node) {
    const GpuId end = topology_.gpus();
    for (GpuId a = end - node.gpus; a < end; ++a) {
      for (GpuId b = a + 1; b < end; ++b) {
        const auto link = static_cast<LinkId>(topology_.links_.size());
        const Bandwidth rate = gb_per_s(node.nvlink_gb_per_s / (node.gpus - 1));
        topology_.links_.insert(topology_.links_.end(), 2, {LinkKind::kNvlink, rate, {}});
        topology_.cable_names_.push_back(fmt::format("link of GPU {} with GPU {}", b, a));
        topology_.positions_[a].to_peers[b] = link;
        topology_.positions_[b].to_peers[a] = opposite(link);
      }
    }
  }

  // Adaptive routing spreads a leaf's traffic over the spines, so they act as one switch.
  void add_spine(int nics) {
    const Fabric& fabric = topology_.fabric_;
    const Vertex spine = hub(Tier::kSpine);
    int uplinks = 0;
    for (std::size_t i = 0; leaves_.size() > 1 && i < leaves_.size(); ++i) {
      const double cables = leaves_[i].nics / fabric.oversubscription;
      connect(spine, leaves_[i].vertex,
              {LinkKind::kSpine, cables * fabric.bandwidth(), microseconds(fabric.latency_us)},
              fmt::format("uplinks of leaf {}", i));
      uplinks += static_cast<int>(std::ceil(cables));
    }
    const int switches = static_cast<int>(leaves_.size()) + ceil_div(uplinks, fabric.switch_ports);
    if (nodes_ > 1) topology_.fabric_parts_ = {nics, switches, nics + uplinks};
  }

  template <class Field>
  void route(const std::vector<Vertex>& sources, Field field) {
    std::vector<std::vector<LinkId>> routes(num_vertices(graph_));
    std::vector<boost::default_color_type> colors(routes.size(), boost::white_color);
    boost::queue<Vertex> queue;
    RouteRecorder recorder;
    recorder.routes = &routes;
    boost::breadth_first_visit(graph_, sources.begin(), sources.end(), queue, recorder,
                               colors.data());
    for (GpuId id = 0; id < topology_.gpus(); ++id) {
      std::invoke(field, topology_.positions_[id]) = std::move(routes[gpus_[id]]);
    }
  }

  void find_routes() {
    for (int tier = 0; tier < kTiers; ++tier) {
      route(
          hubs_[tier], [tier](Position & position) -> auto& { return position.descents[tier]; });
    }
    route(memories_, &Position::from_host);
    route(ssds_, &Position::from_ssd);
  }

  Topology& topology_;
  Graph graph_;
  bool one_switch_ = false;
  int nodes_ = 0;
  std::array<std::vector<Vertex>, kTiers> hubs_;
  std::vector<Vertex> gpus_;
  std::vector<Vertex> memories_;
  std::vector<Vertex> ssds_;
  std::vector<Leaf> leaves_;
  std::array<std::optional<int>, kMaxRails> open_leaves_;
};

Topology::Topology(const std::vector<Cluster>& parts) {
  ensure(!parts.empty(), "a topology needs a cluster");
  fabric_ = parts.front().fabric;
  const Builder builder(*this, parts);
  if (const KvStorage& storage = parts.front().kv_storage; storage.store_gb > 0) {
    store_link_ = static_cast<LinkId>(links_.size());
    links_.insert(
        links_.end(), 2,
        {LinkKind::kNic, gb_per_s(storage.store_gb_per_s), microseconds(fabric_.latency_us)});
  }
}

Tier Topology::tier(GpuId from, GpuId to) const {
  const Position& a = positions_[from];
  const Position& b = positions_[to];
  if (a.domain == b.domain) return Tier::kNvlink;
  if (a.node == b.node) return Tier::kPcie;
  return a.leaf == b.leaf ? Tier::kLeaf : Tier::kSpine;
}

std::string Topology::link_name(LinkId link) const {
  if (link == store_link_) return "NICs of the KV store, out";
  if (opposite(link) == store_link_) return "NICs of the KV store, in";
  return cable_names_[link / 2] + (link % 2 == 0 ? ", in" : ", out");
}

std::span<const LinkId> Topology::descent(Tier tier, GpuId to) const {
  return positions_[to].descents[distance_of(tier)];
}

std::vector<LinkId> Topology::path(GpuId from, GpuId to) const {
  if (from == to) return {};
  const std::span<const LinkId> up = descent(tier(from, to), from);
  const std::span<const LinkId> down = descent(tier(from, to), to);
  std::vector<LinkId> links(up.size() + down.size());
  std::copy(down.begin(), down.end(),
            std::transform(up.rbegin(), up.rend(), links.begin(), opposite));
  const std::map<GpuId, LinkId>& peers = positions_[from].to_peers;
  if (const auto peer = peers.find(to); peer != peers.end()) {
    links.insert(links.begin() + std::ssize(up), peer->second);
  }
  return links;
}

// The store hangs from the highest switches that there are.
std::vector<LinkId> Topology::path_from_store(GpuId to) const {
  if (store_link_ < 0) return {};
  const std::span<const LinkId> down =
      descent(descent(Tier::kSpine, to).empty() ? Tier::kLeaf : Tier::kSpine, to);
  std::vector<LinkId> links{store_link_};
  for (const LinkId link : down) links.push_back(link);
  return links;
}

Seconds Topology::latency(std::span<const LinkId> path) const {
  Seconds total{};
  for (const LinkId link : path) total += links_[link].latency;
  return total;
}

}  // namespace moesim
