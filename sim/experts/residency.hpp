// Expert offloading: which experts are in GPU memory, and the wait to load the others.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "sim/experts/locations.hpp"
#include "sim/network/network.hpp"

namespace moesim {

// Which experts are in GPU memory when not all fit. Each rank keeps its share for each layer, and
// evicts the one that has gone unused longest.
class ResidentExperts {
 public:
  // The hottest by `load` start resident.
  ResidentExperts(const Residency& settings, const Pool& pool, Bytes slice, GpuId first_gpu,
                  std::span<const detail::ExpertLocations> locations, const ExpertLoad& load,
                  Network& network);

  bool holds(int layer, int expert) const { return experts_[layer][expert].resident; }
  std::int64_t loads() const { return loads_; }

  // Marks the experts with `rows` as used, and returns the wait for those that were missing.
  Seconds use(int layer, std::span<const int> rows);
  // Starts a load that no step waits for, unless its rank has one under way for this layer.
  void fetch(int layer, int expert);

 private:
  struct Entry {
    int rank = 0;
    bool resident = false;
    std::int64_t used_at = 0;
  };

  void install(int layer, int expert);
  void add_transfers(int layer, int rank, int experts, std::vector<Transfer>& transfers) const;

  Storage source_;
  Pool pool_;
  Bytes slice_;
  GpuId first_gpu_;
  Network* network_;
  std::vector<std::vector<Entry>> experts_;  // [layer][expert]
  std::vector<std::vector<bool>> fetching_;  // [layer][rank]
  std::int64_t clock_ = 0;
  std::int64_t loads_ = 0;
};

}  // namespace moesim
