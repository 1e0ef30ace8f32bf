#include <algorithm>
#include <bit>
#include <map>

#include "hardware/link_loads.hpp"

namespace moesim {
namespace {

using LinkBytes = std::map<LinkId, double>;

std::vector<GpuGroup> split_by_domain(const Topology& topology, const GpuGroup& group) {
  std::map<int, GpuGroup> by_domain;
  for (const GpuId gpu : group) by_domain[topology.domain_of(gpu)].push_back(gpu);
  std::vector<GpuGroup> domains;
  domains.reserve(by_domain.size());
  for (auto& entry : by_domain) domains.push_back(std::move(entry.second));
  return domains;
}

// Each hop of a ring carries (n - 1) / n of the size. NCCL runs one ring for each NIC, so the hop
// between two domains is spread over their GPUs, and each GPU skips the NVLink hop of one ring.
// In a mesh RCCL's rings take the GPUs in different orders, so that they use every pair's link.
void add_ring(const Topology& topology, const GpuGroup& group, LinkBytes& bytes) {
  const double hop = 1 - 1.0 / group.size();
  const auto send = [&](GpuId from, GpuId to, double amount) {
    for (const LinkId link : topology.path(from, to)) bytes[link] += amount;
  };
  const std::vector<GpuGroup> domains = split_by_domain(topology, group);
  for (std::size_t d = 0; d < domains.size(); ++d) {
    const GpuGroup& here = domains[d];
    const GpuGroup& next = domains[(d + 1) % domains.size()];
    const double leaving = domains.size() > 1 ? hop / here.size() : 0;
    const std::size_t orders = topology.mesh_links(here.front()) > 0 ? here.size() - 1 : 1;
    for (std::size_t i = 0; i < here.size(); ++i) {
      for (std::size_t step = 1; step <= orders; ++step) {
        send(here[i], here[(i + step) % here.size()], (hop - leaving) / orders);
      }
      send(here[i], next[i % next.size()], leaving);
    }
  }
}

void add_link_time(const Link& link, double bytes, LinkLoad& load) {
  Seconds& busiest = link.kind == LinkKind::kNvlink ? load.nvlink : load.network;
  busiest = std::max(busiest, Bytes{bytes} / link.bandwidth);
}

Seconds chain_latency(const Topology& topology, const GpuGroup& chain) {
  Seconds total{};
  for (std::size_t i = 1; i < chain.size(); ++i) {
    total += topology.latency(topology.path(chain[i - 1], chain[i]));
  }
  return total;
}

}  // namespace

LinkLoad ring_load(const Topology& topology, const GpuGroup& group,
                   const std::vector<GpuGroup>& alongside) {
  LinkBytes own;
  LinkBytes others;
  add_ring(topology, group, own);
  for (const GpuGroup& other : alongside) {
    if (other != group) add_ring(topology, other, others);
  }
  const Seconds hops = chain_latency(topology, group);
  LinkLoad load{.ranks = static_cast<int>(group.size()), .hops = hops, .ring_hops = hops};
  const auto near = [&](GpuId gpu) { return topology.node_of(gpu) == topology.node_of(group[0]); };
  load.hosts =
      ceil_div(static_cast<int>(std::ranges::count_if(group, near)), topology.host_gpus(group[0]));
  for (const auto& [link, bytes] : own) {
    add_link_time(topology.links()[link], bytes + others[link], load);
  }
  return load;
}

LinkLoad all_reduce_load(const Topology& topology, const GpuGroup& group,
                         const std::vector<GpuGroup>& alongside) {
  const LinkLoad ring = ring_load(topology, group, alongside);
  const std::vector<GpuGroup> domains = split_by_domain(topology, group);
  const auto depth = static_cast<double>(std::bit_width(domains.size() - 1));
  const Seconds tree = chain_latency(topology, domains.front()) +
                       depth * chain_latency(topology, {domains.front()[0], domains.back()[0]});
  return {ring.ranks,       2 * tree, 2 * ring.ring_hops, 2 * ring.nvlink,
          2 * ring.network, {},       ring.hosts};
}

LinkLoad send_load(const Topology& topology, GpuId from, GpuId to) {
  const std::vector<LinkId> path = topology.path(from, to);
  LinkLoad load{.ranks = from == to ? 1 : 2, .hops = topology.latency(path)};
  for (const LinkId link : path) add_link_time(topology.links()[link], 1, load);
  return load;
}

}  // namespace moesim
