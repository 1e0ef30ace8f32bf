#include <numeric>

#include "hardware/collectives.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

using testing::Contains;
using testing::HasSubstr;

constexpr double kNvlinkRate = 450e9;  // bytes a second, of hgx-h100
constexpr double kNicRate = 50e9;      // of ib-ndr
constexpr Bytes kGigabyte = gigabytes(1);

Topology topology_of(std::string_view cluster) {
  return Topology({from_json_text<Cluster>(cluster)});
}

GpuGroup first_gpus(int count) {
  GpuGroup group(count);
  std::iota(group.begin(), group.end(), 0);
  return group;
}

// Links at their full rate, and no cost but the wire's.
Profile ideal_links(double hop_factor = 0) {
  Profile profile{.gpu = "h100"};
  for (const auto& operation : kCollectives) {
    for (const auto& transport : kTransports) {
      profile.collectives.push_back({{operation.value, transport.value}, 0, hop_factor, 1, 1});
    }
  }
  return profile;
}

TEST(Network, RingAllReduceTakesItsHopsAndTwoPasses) {
  const Topology node = topology_of(R"({"node": "hgx-h100"})");
  const Collectives ring(node, ideal_links(1), first_gpus(8));
  const double pass = 7 * 0.7e-6 + 7.0 / 8 * 1e9 / kNvlinkRate;
  EXPECT_NEAR(in_seconds(ring.all_gather(kGigabyte)), pass, 1e-12);
  EXPECT_NEAR(in_seconds(ring.reduce_scatter(kGigabyte)), pass, 1e-12);
  EXPECT_NEAR(in_seconds(ring.all_reduce(kGigabyte)), 2 * pass, 1e-12);
  EXPECT_EQ(in_seconds(Collectives(node, ideal_links(1), {3}).all_reduce(kGigabyte)), 0);
}

TEST(Network, ARingAcrossNodesUsesEveryNic) {
  const Topology two = topology_of(R"({"node": "hgx-h100", "nodes": 2})");
  EXPECT_NEAR(in_seconds(Collectives(two, ideal_links(), first_gpus(16)).all_reduce(kGigabyte)),
              2 * 15.0 / 16 * 1e9 / (8 * kNicRate), 1e-12);
}

TEST(Network, GroupsThatShareANicEachGetHalf) {
  const Topology two = topology_of(R"({"node": {"base": "hgx-h100", "nics": 4}, "nodes": 2})");
  const auto time = [&](const GpuGroup& other) {
    return in_seconds(Collectives(two, ideal_links(), {0, 8}, {other}).all_gather(kGigabyte));
  };
  EXPECT_NEAR(time({2, 10}), 0.5e9 / kNicRate, 1e-12);
  EXPECT_NEAR(time({1, 9}), 2 * time({2, 10}), 1e-12);
}

TEST(Network, AnUnevenAllToAllWaitsForItsBusiestLink) {
  const Topology node = topology_of(R"({"node": "hgx-h100"})");
  const Collectives three(node, ideal_links(), first_gpus(3));
  // Rank 0 receives 50 + 40; no rank sends more than 51, and what stays at home is free.
  const TokenTraffic traffic{{999, 1, 1, 50, 0, 1, 40, 1, 0}};
  const ExchangeTime time =
      three.exchange(ExchangeMode::kAllToAll, traffic, Bytes{1e6}, Bytes{2e6});
  EXPECT_NEAR(in_seconds(time.dispatch), 90e6 / kNvlinkRate, 1e-12);
  EXPECT_NEAR(in_seconds(time.combine), 180e6 / kNvlinkRate, 1e-12);
}

TEST(Network, NormalModeCrossesTheFabricOnceForEachNode) {
  const Topology two = topology_of(R"({"node": "hgx-h100", "nodes": 2})");
  const Collectives all(two, ideal_links(), first_gpus(16));
  // Rank 0 has 100 tokens, each for the same 4 ranks of the other node.
  TokenTraffic traffic{std::vector<float>(16 * 16), std::vector<float>(16 * 2)};
  std::fill_n(&traffic.to_rank[9], 4, 100);
  traffic.to_domain[1] = 100;
  const auto time = [&](ExchangeMode mode) {
    return in_seconds(all.exchange(mode, traffic, Bytes{1e6}, Bytes{1e6}).dispatch);
  };
  EXPECT_NEAR(time(ExchangeMode::kNormal), 100e6 / kNicRate, 1e-12);
  EXPECT_NEAR(time(ExchangeMode::kLowLatency), 400e6 / kNicRate, 1e-12);
}

TEST(Network, OversubscribedUplinksSlowAnAllToAll) {
  // Leaves of 10 ports at 4:1 hold one node each, and have 2 uplinks for its 8 NICs.
  const Topology thin = topology_of(R"({"node": "hgx-h100", "nodes": 2, "fabric":
      {"base": "ib-ndr", "switch_ports": 10, "rails": false, "oversubscription": 4}})");
  const TokenTraffic even{std::vector<float>(16 * 16, 1)};
  const ExchangeTime time = Collectives(thin, ideal_links(), first_gpus(16))
                                .exchange(ExchangeMode::kAllToAll, even, kGigabyte, kGigabyte);
  EXPECT_NEAR(in_seconds(time.dispatch), 8 * 8 * 1e9 / (2 * kNicRate), 1e-9);
}

TEST(Network, PathsTurnAtTheNearestSwitch) {
  const Topology rails = topology_of(R"({"node": "hgx-h100", "nodes": 32})");
  EXPECT_EQ(rails.tier(0, 7), Tier::kNvlink);
  EXPECT_EQ(rails.tier(3, 31 * 8 + 3), Tier::kLeaf);
  EXPECT_EQ(rails.tier(3, 12), Tier::kSpine);
  // PCIe, NIC and uplink, each way.
  EXPECT_NEAR(in_us(rails.latency(rails.path(3, 12))), 2 * (0.5 + 1.5 + 1.5), 1e-9);
  // 8 leaves with 32 NICs and 32 uplinks each, under 256 / 64 spines.
  EXPECT_EQ(rails.fabric_parts().switches, 8 + 4);
  EXPECT_EQ(rails.fabric_parts().cables, 256 + 256);

  const Topology pairs = topology_of(R"({"node": "h100-nvl"})");
  EXPECT_EQ(pairs.tier(0, 1), Tier::kNvlink);
  EXPECT_EQ(pairs.tier(1, 2), Tier::kPcie);
  EXPECT_NEAR(in_seconds(send_time(pairs, ideal_links(), 1, 2, kGigabyte)), 1.0 / 64, 1e-12);
  Warnings warnings;
  Collectives(pairs, Profile{.gpu = "h100-nvl"}, first_gpus(4))
      .check(Collective::kAllReduce, warnings);
  EXPECT_THAT(warnings, Contains(HasSubstr("over pcie")));
}

TEST(Network, APairOfAMeshHasASeventhOfItsBandwidth) {
  const Topology mesh = topology_of(R"({"node": "mi300x"})");
  const auto gather_s = [&](int gpus) {
    return in_seconds(Collectives(mesh, ideal_links(), first_gpus(gpus)).all_gather(kGigabyte));
  };
  EXPECT_NEAR(in_seconds(send_time(mesh, ideal_links(), 2, 5, kGigabyte)), 7.0 / 448, 1e-12);
  EXPECT_NEAR(gather_s(2), 1.0 / 2 / (448.0 / 7), 1e-12);
  EXPECT_NEAR(gather_s(4), 3.0 / 4 / (3 * 448.0 / 7), 1e-12);
  EXPECT_NEAR(gather_s(8), 7.0 / 8 / 448, 1e-12);
}

TEST(Network, ARingInARackPaysForTheHostsThatItSpans) {
  const Topology rack = topology_of(R"({"node": "gb300-nvl72"})");
  Profile profile = ideal_links();
  for (CollectiveFit& fit : profile.collectives) fit.hosts_us = 10;
  const auto gather_us = [&](int gpus) {
    return in_us(Collectives(rack, profile, first_gpus(gpus)).all_gather(Bytes{1}));
  };
  EXPECT_NEAR(gather_us(4), 0, 1e-3);
  EXPECT_NEAR(gather_us(16), 2 * 10, 1e-3);
}

TEST(Network, GpusOnPcieCrowdTheirBridges) {
  const CollectiveFit fit{.fixed_us = 0, .network_share = 1, .crowding = 1, .bridge_penalty = 0.5};
  const auto time_us = [&](int ranks) {
    return in_us(collective_time(fit, {.ranks = ranks, .network = microseconds(1)}, Bytes{1}));
  };
  EXPECT_NEAR(time_us(2), 1, 1e-9);
  EXPECT_NEAR(time_us(8), 4 * (1 + 2 * 0.5), 1e-9);
}

TEST(Network, BadClustersNameTheKey) {
  const auto error = [](std::string_view text) { return input_error([&] { topology_of(text); }); };
  EXPECT_THAT(error(R"({"node": "hgx-h10"})"), HasSubstr("did you mean \"hgx-h100\""));
  EXPECT_THAT(error(R"({"node": "hgx-h100", "nodes": 0})"), HasSubstr("nodes: must be at least 1"));
  EXPECT_THAT(error(R"({"node": "hgx-h100", "nodes": 9000})"), HasSubstr("65,536 GPUs"));
  EXPECT_THAT(error(R"({"node": {"base": "hgx-h100", "nics": 9}})"), HasSubstr("node.nics"));
  EXPECT_THAT(error(R"({"node": {"gpu": {"name": "x"}}})"), HasSubstr("gpu.memory_gb: is missing"));
}

}  // namespace
}  // namespace moesim
