#include "sim/experts/stage_site.hpp"

#include <algorithm>
#include <numeric>

namespace moesim {

Collectives StageSite::collectives(int gpus) const {
  const auto group_from = [&](GpuId start) {
    GpuGroup group(gpus);
    std::iota(group.begin(), group.end(), start);
    return group;
  };
  std::vector<GpuGroup> alongside;
  if (topology->tier(first, first + gpus - 1) != Tier::kNvlink) {  // NVLinks are never shared
    for (int offset = 0; offset < pool->stage_gpus(); offset += gpus) {
      if (offset > 0) alongside.push_back(group_from(first + offset));
      for (const GpuId neighbour : neighbours) alongside.push_back(group_from(neighbour + offset));
    }
  }
  return {*topology, *profile, group_from(first), alongside,
          pool->all_to_all != AllToAll::kGatherScatter};
}

Seconds gather_and_scatter(const Collectives& group, const EngineCosts& costs, Bytes size) {
  return costs.collective(group.all_gather(size)) + costs.collective(group.reduce_scatter(size));
}

LinkBytes ring_bytes(const Collectives& group, Bytes size) {
  const double ranks = group.ranks();
  const Bytes sent = size * ((ranks - 1) / ranks);
  const double crossing = group.domains() > 1 ? group.domains() / ranks : 0;
  const double leaving = group.nodes() > 1 ? std::min(crossing, group.nodes() / ranks) : 0;
  return {sent * (1 - crossing), sent * leaving, sent * (crossing - leaving)};
}

}  // namespace moesim
