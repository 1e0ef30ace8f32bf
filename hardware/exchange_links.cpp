#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "core/error.hpp"
#include "hardware/link_loads.hpp"

namespace moesim {
namespace {

// Adds `row` into `columns` and returns its sum, in fixed blocks that the compiler vectorises.
float accumulate_row(const float* __restrict row, float* __restrict columns, int count) {
  constexpr int kBlock = 4;
  std::array<float, kBlock> sums{};
  int at = 0;
  for (; at + kBlock <= count; at += kBlock) {
    for (int i = 0; i < kBlock; ++i) {
      sums[i] += row[at + i];
      columns[at + i] += row[at + i];
    }
  }
  for (; at < count; ++at) {
    sums[0] += row[at];
    columns[at] += row[at];
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Uplinks that are not oversubscribed are never busier than the NICs below them.
int tier_for_load(const Topology& topology, Tier tier) {
  const bool non_blocking = topology.fabric().oversubscription == 1;
  return distance_of(non_blocking ? nearer(tier, Tier::kLeaf) : tier);
}

}  // namespace

ExchangeLinks::ExchangeLinks(const Topology& topology, const GpuGroup& group,
                             const std::vector<GpuGroup>& alongside)
    : mesh_links_(topology.mesh_links(group.front())) {
  find_domains(topology, group);
  find_peers(topology, group);
  find_links(topology, group, alongside);
}

void ExchangeLinks::find_domains(const Topology& topology, const GpuGroup& group) {
  std::map<int, int> numbers;
  for (const GpuId gpu : group) {
    const int domain = numbers.try_emplace(topology.domain_of(gpu), domains()).first->second;
    if (domain == domains()) members_.emplace_back();
    lane_of_.push_back(static_cast<int>(members_[domain].size()));
    lanes_ = std::max(lanes_, lane_of_.back() + 1);
    members_[domain].push_back(ranks());
    domain_of_.push_back(domain);
    farthest_ = farther(farthest_, topology.tier(group.front(), gpu));
  }
  hops_ = 2 * topology.latency(topology.descent(farthest_, group.front()));
}

int ExchangeLinks::relay(int lane, int domain) const {
  return members_[domain][lane % members_[domain].size()];
}

void ExchangeLinks::find_peers(const Topology& topology, const GpuGroup& group) {
  usual_tier_ = tier_for_load(topology, farthest_);
  near_peers_.resize(ranks());
  for (int from = 0; from < ranks(); ++from) {
    const auto peer = [&](int to) {
      return Peer{to, tier_for_load(topology, topology.tier(group[from], group[to]))};
    };
    for (int to = 0; to < ranks(); ++to) {
      if (to != from && peer(to).tier < usual_tier_) near_peers_[from].push_back(peer(to));
    }
    for (int d = 0; d < domains(); ++d) relays_.push_back(peer(relay(lane_of_[from], d)));
  }
}

void ExchangeLinks::find_links(const Topology& topology, const GpuGroup& group,
                               const std::vector<GpuGroup>& alongside) {
  const auto ports_by_link = [&](const GpuGroup& gpus, std::map<LinkId, std::vector<int>>& ports) {
    for (int tier = 0; tier <= usual_tier_; ++tier) {
      for (std::size_t rank = 0; rank < gpus.size(); ++rank) {
        for (const LinkId link : topology.descent(kTiersNearestFirst[tier], gpus[rank])) {
          ports[link].push_back(tier * ranks() + static_cast<int>(rank));
        }
      }
    }
  };
  std::map<LinkId, std::vector<int>> own;
  std::map<LinkId, std::vector<int>> others;
  ports_by_link(group, own);
  for (const GpuGroup& other : alongside) {
    if (other != group) ports_by_link(other, others);
  }
  for (auto& [id, ports] : own) {
    const Link& link = topology.links()[id];
    const Bytes shared{1 + static_cast<double>(others[id].size()) / ports.size()};
    links_.push_back({link.kind == LinkKind::kNvlink, shared / link.bandwidth, std::move(ports)});
    if (links_.back().nvlink) nvlink_per_byte_ = links_.back().per_byte;
  }
}

LinkLoad ExchangeLinks::busiest(const PortTotals& totals) const {
  LinkLoad load{.ranks = ranks(), .hops = hops_, .ring_hops = hops_};
  for (const SharedLink& link : links_) {
    float out = 0;
    float in = 0;
    for (const int port : link.ports) {
      out += totals.out[port];
      in += totals.in[port];
    }
    Seconds& most = link.nvlink ? load.nvlink : load.network;
    most = std::max(most, std::max(out, in) * link.per_byte);
  }
  return load;
}

// The messages between one pair of a mesh have only one of each GPU's links.
void ExchangeLinks::add_mesh_link(float messages, LinkLoad& load) const {
  load.nvlink = std::max(load.nvlink, messages * mesh_links_ * nvlink_per_byte_);
}

// Whole rows and columns go to the usual tier; then the few nearer peers are moved to theirs.
LinkLoad ExchangeLinks::direct(const TokenTraffic& traffic) const {
  const int n = ranks();
  ensure(std::ssize(traffic.to_rank) == n * n, "traffic is not ranks x ranks");
  PortTotals totals(n);
  float* const out = &totals.out[usual_tier_ * n];
  float* const in = &totals.in[usual_tier_ * n];
  for (int from = 0; from < n; ++from) {
    const float* const row = &traffic.to_rank[from * n];
    float far = accumulate_row(row, in, n) - row[from];
    in[from] -= row[from];
    for (const Peer& peer : near_peers_[from]) {
      far -= row[peer.rank];
      in[peer.rank] -= row[peer.rank];
      totals.out[peer.tier * n + from] += row[peer.rank];
      totals.in[peer.tier * n + peer.rank] += row[peer.rank];
    }
    out[from] = far;
  }
  LinkLoad load = busiest(totals);
  for (int from = 0; mesh_links_ > 0 && from < n; ++from) {
    for (const int to : members_[domain_of_[from]]) {
      if (to != from) add_mesh_link(traffic.to_rank[from * n + to], load);
    }
  }
  return load;
}

LinkLoad ExchangeLinks::relayed(const TokenTraffic& traffic) const {
  const int n = ranks();
  ensure(std::ssize(traffic.to_rank) == n * n && traffic.to_domain.size() == relays_.size(),
         "traffic is not ranks x ranks and ranks x domains");
  PortTotals totals(n);
  std::vector<float> by_lane(lanes_ * n);
  float tokens = 0;
  for (int from = 0; from < n; ++from) {
    accumulate_row(&traffic.to_rank[from * n], &by_lane[lane_of_[from] * n], n);
    for (int at = from * domains(); at < (from + 1) * domains(); ++at) {
      const Peer& peer = relays_[at];
      tokens = std::max(tokens, traffic.to_domain[at]);
      if (peer.rank == from) continue;
      totals.out[peer.tier * n + from] += traffic.to_domain[at];
      totals.in[peer.tier * n + peer.rank] += traffic.to_domain[at];
    }
  }
  float busiest_pair = 0;
  for (int lane = 0; lane < lanes_; ++lane) {
    for (int domain = 0; domain < domains(); ++domain) {
      const int from = relay(lane, domain);
      for (const int to : members_[domain]) {
        if (to == from) continue;
        totals.out[from] += by_lane[lane * n + to];
        totals.in[to] += by_lane[lane * n + to];
        busiest_pair = std::max(busiest_pair, by_lane[lane * n + to]);
      }
    }
  }
  LinkLoad load = busiest(totals);
  add_mesh_link(busiest_pair, load);
  load.tokens = tokens * nvlink_per_byte_;
  return load;
}

}  // namespace moesim
