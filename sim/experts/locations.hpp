// Which ranks hold each expert, at the start of a run and after a rebalance.
#pragma once

#include <span>
#include <vector>

#include "sim/experts/placement.hpp"
#include "sim/scenario/scenario.hpp"

namespace moesim::detail {

// The expert-parallel ranks that hold each expert of one layer.
class ExpertLocations {
 public:
  // Copy i is of expert `experts[i]`, on rank `ranks[i]`.
  ExpertLocations(int count, std::span<const int> experts, std::span<const int> ranks);
  static ExpertLocations of_slots(int count, std::span<const int> slots, int ranks);

  std::span<const int> all(int expert) const {
    return {ranks_.data() + first_[expert], ranks_.data() + first_[expert + 1]};
  }
  // Without the copies that have stopped.
  std::span<const int> working(int expert) const {
    return all(expert).subspan(std::min<std::size_t>(stopped_[expert], all(expert).size()));
  }

  void stop_copies(int expert, int stopped) { stopped_[expert] = stopped; }

 private:
  std::vector<int> first_;
  std::vector<int> ranks_;
  std::vector<int> stopped_;
};

// For each MoE layer. `load` is what the workload is expected to ask of the experts.
std::vector<ExpertLocations> initial_locations(const Scenario& scenario, const Pool& pool,
                                               const ExpertLoad& load, Warnings& warnings);
std::vector<ExpertLocations> balanced_locations(const Scenario& scenario, const Pool& pool,
                                                const ExpertLoad& load);

}  // namespace moesim::detail

// Here and not in compat/, as released headers that have not moved name it.
namespace moesim {
using ExpertHomes [[deprecated]] = detail::ExpertLocations;
}
