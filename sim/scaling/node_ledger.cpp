#include "sim/scaling/node_ledger.hpp"

#include <algorithm>
#include <numeric>

namespace moesim::detail {

NodeLedger::NodeLedger(std::vector<int> gpus_of_node, std::vector<int> replicas_of_node,
                       int base_gpus)
    : gpus_(std::move(gpus_of_node)),
      replicas_(std::move(replicas_of_node)),
      base_gpus_(base_gpus),
      changes_{{Seconds{}, std::reduce(gpus_.begin(), gpus_.end())}} {}

bool NodeLedger::hold(int node, Duration now) {
  if (replicas_[node]++ > 0) return false;
  changes_.push_back({now, changes_.back().gpus + gpus_[node]});
  return changes_.back().gpus > base_gpus_;
}

bool NodeLedger::release(int node, Duration now) {
  if (--replicas_[node] > 0) return false;
  changes_.push_back({now, changes_.back().gpus - gpus_[node]});
  return true;
}

double NodeLedger::hourly_share(Seconds from, Seconds to) const {
  const int most = hourly_gpus();
  if (most == 0 || to <= from) return 1;
  Seconds gpu_time{};
  for (auto change = changes_.begin(); change != changes_.end(); ++change) {
    const Seconds end = change + 1 == changes_.end() ? to : std::min(to, change[1].at);
    gpu_time += std::max(0, change->gpus - base_gpus_) *
                std::max(Seconds{}, end - std::max(from, change->at));
  }
  return gpu_time / (to - from) / most;
}

}  // namespace moesim::detail
