#include "sim/network/nic_slowdown.hpp"

#include <algorithm>

namespace moesim::detail {
namespace {

double slowest_nic(const Network& network, std::span<const LinkId> links) {
  double slowest = 1;
  for (const LinkId link : links) {
    if (network.topology().links()[link].kind != LinkKind::kNic) continue;
    slowest = std::max(slowest, network.slowdown(link));
  }
  return slowest;
}

}  // namespace

std::vector<NicSlowdown> nic_slowdowns(const Network& network, GpuId first, int stage_gpus,
                                       int stages) {
  const Topology& topology = network.topology();
  std::vector<NicSlowdown> all(stages);
  bool any = false;
  for (GpuId gpu = first; gpu < first + stages * stage_gpus; ++gpu) {
    NicSlowdown& stage = all[(gpu - first) / stage_gpus];
    const double own = slowest_nic(network, topology.descent(Tier::kLeaf, gpu));
    any = any || own > 1;
    stage.collectives = std::max(stage.collectives, own);
    if (gpu - stage_gpus < first) continue;
    stage.hand_on =
        std::max(stage.hand_on, slowest_nic(network, topology.path(gpu - stage_gpus, gpu)));
  }
  if (!any) all.clear();
  return all;
}

}  // namespace moesim::detail
