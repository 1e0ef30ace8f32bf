#include "hardware/collectives.hpp"

#include <algorithm>
#include <cmath>

#include "hardware/kernel_work.hpp"

namespace moesim {
namespace {

Transport transport_at(const Topology& topology, Tier tier) {
  if (tier == Tier::kPcie) return Transport::kPcie;
  return crosses_network(tier) ? topology.fabric().transport : Transport::kNvlink;
}

constexpr std::size_t row_of(Collective operation) {
  return std::ranges::find(kCollectives, operation, &Choice<Collective>::value) -
         kCollectives.begin();
}

std::pair<Collective, Collective> phases_of(ExchangeMode mode) {
  using enum Collective;
  switch (mode) {
    case ExchangeMode::kAllToAll:
      return {kAllToAll, kAllToAll};
    case ExchangeMode::kNormal:
      return {kNormalDispatch, kNormalCombine};
    case ExchangeMode::kLowLatency:
      return {kLowLatencyDispatch, kLowLatencyCombine};
    case ExchangeMode::kOneSided:
      return {kOneSidedDispatch, kOneSidedCombine};
    case ExchangeMode::kTwoSided:
      return {kTwoSidedDispatch, kTwoSidedCombine};
    case ExchangeMode::kMori:
      return {kMoriDispatch, kMoriCombine};
  }
  invariant_broken("an exchange has no phases");
}

// The engines' own kernels work inside a node, up to 8 GPUs or as many as they were timed on. Over
// PCIe they serve only a pair.
bool engine_reduces(const Gpu& gpu, const Profile& profile, Tier tier, int ranks) {
  constexpr int kUsualMost = 8;
  if (crosses_network(tier)) return false;
  if (tier == Tier::kPcie) return ranks == 2;
  if (ranks <= kUsualMost) return true;
  Warnings unused;
  return ranks <=
         find_fit(gpu, profile, CollectiveKey{Collective::kEngineAllReduce}, unused).ranks.max;
}

double pcie_slowdown(const CollectiveFit& fit, int ranks) {
  if (fit.crowding == 0 && fit.bridge_penalty == 0) return 1;
  const double pairs = ranks / 2.0;
  return std::pow(pairs, fit.crowding) * (1 + fit.bridge_penalty * std::log2(pairs));
}

}  // namespace

Seconds collective_time(const CollectiveFit& fit, const LinkLoad& load, Bytes size) {
  if (load.ranks < 2 || size <= Bytes{0}) return {};
  const Seconds nvlink =
      (load.nvlink * (1 + fit.few_ranks_penalty / load.ranks) + load.tokens * fit.token_passes) *
      ((size.value + fit.message_bytes) / fit.nvlink_share);
  const double crowded = pcie_slowdown(fit, load.ranks);
  const Seconds wire = std::max(nvlink, load.network * (crowded * size.value / fit.network_share));
  // Small messages use a protocol that starts at once but moves bytes slowly. Its loss levels off
  // at what the protocol for large messages takes to start.
  const Seconds loss = fit.ramp_slope * wire;
  const Seconds start = microseconds(fit.ramp_us) + fit.ramp_hop_factor * load.ring_hops;
  const Seconds ramp = loss * (start / (start + loss + Seconds{1e-30}));
  const double meeting_us = (fit.doubling_us > 0 ? fit.doubling_us * std::log2(load.ranks) : 0) +
                            (load.hosts > 1 ? fit.hosts_us * std::log2(load.hosts) : 0);
  return microseconds(fit.fixed_us + meeting_us) + fit.hop_factor * load.hops + wire + ramp;
}

Collectives::Collectives(const Topology& topology, const Profile& profile, const GpuGroup& group,
                         const std::vector<GpuGroup>& alongside, bool exchanges)
    : links_(topology, group, alongside),
      ring_(ring_load(topology, group, alongside)),
      all_reduce_(all_reduce_load(topology, group, alongside)),
      exchanges_(exchanges) {
  node_of_.assign(group.size(), 0);
  for (std::size_t i = 1; i < group.size(); ++i)
    node_of_[i] =
        node_of_[i - 1] + (topology.node_of(group[i]) != topology.node_of(group[i - 1]) ? 1 : 0);
  if (ranks() < 2) return;
  const bool own_kernel =
      engine_reduces(topology.gpu(group.front()), profile, links_.farthest(), ranks());
  for (std::size_t i = 0; i < kCollectives.size(); ++i) {
    CollectiveKey key{kCollectives[i].value, transport_at(topology, links_.farthest())};
    if (!exchanges && detail::is_exchange(key.operation)) continue;
    if (key.operation == Collective::kAllReduce || key.operation == Collective::kEngineAllReduce) {
      key.operation = own_kernel ? Collective::kEngineAllReduce : Collective::kAllReduce;
    }
    fits_[i] = find_fit(topology.gpu(group.front()), profile, key, doubts_[i]);
    check_extent(fits_[i].ranks, ranks(), title(key), "ranks", doubts_[i]);
  }
}

Seconds Collectives::time(Collective operation, const LinkLoad& load, Bytes size) const {
  return collective_time(fits_[row_of(operation)], load, size);
}

Seconds Collectives::all_reduce(Bytes size) const {
  return time(Collective::kAllReduce, all_reduce_, size);
}

Seconds Collectives::all_gather(Bytes size) const {
  return time(Collective::kAllGather, ring_, size);
}

Seconds Collectives::reduce_scatter(Bytes size) const {
  return time(Collective::kReduceScatter, ring_, size);
}

ExchangeTime Collectives::exchange(ExchangeMode mode, const TokenTraffic& traffic, Bytes dispatched,
                                   Bytes combined) const {
  return exchange_time(mode, exchange_load(mode, traffic), dispatched, combined);
}

LinkLoad Collectives::exchange_load(ExchangeMode mode, const TokenTraffic& traffic) const {
  if (ranks() < 2) return {};
  return is_relayed(mode) ? links_.relayed(traffic) : links_.direct(traffic);
}

// The combine retraces the dispatch, and links are as fast one way as the other.
ExchangeTime Collectives::exchange_time(ExchangeMode mode, const LinkLoad& load, Bytes dispatched,
                                        Bytes combined) const {
  ensure(exchanges_, "an exchange was timed in a group that has none");
  const auto [dispatch, combine] = phases_of(mode);
  return {time(dispatch, load, dispatched), time(combine, load, combined)};
}

void Collectives::check(Collective operation, Warnings& warnings) const {
  for (const std::string& doubt : doubts_[row_of(operation)]) warn_once(warnings, doubt);
}

void Collectives::check(ExchangeMode mode, Warnings& warnings) const {
  check(phases_of(mode).first, warnings);
  check(phases_of(mode).second, warnings);
}

Seconds send_time(const Topology& topology, const Profile& profile, GpuId from, GpuId to,
                  Bytes size) {
  Warnings ignored;
  const CollectiveKey key{Collective::kSend, transport_at(topology, topology.tier(from, to))};
  return collective_time(find_fit(topology.gpu(from), profile, key, ignored),
                         send_load(topology, from, to), size);
}

}  // namespace moesim
