// Which nodes are held when, and so what is owed for those that are rented by the hour.
#pragma once

#include <algorithm>
#include <vector>

#include "core/units.hpp"

namespace moesim::detail {

// A node is held while any replica on it is. It counts for the GPUs that its replicas would use.
class NodeLedger {
 public:
  // All are held at first. `base_gpus` are paid for whether they are held or not.
  NodeLedger(std::vector<int> gpus_of_node, std::vector<int> replicas_of_node, int base_gpus);

  // Returns whether that takes a node that is rented by the hour.
  bool hold(int node, Duration now);
  // Returns whether the node is given back.
  bool release(int node, Duration now);

  // Of the GPUs beyond the base, the share that was held on average between those times.
  double hourly_share(Seconds from, Seconds to) const;

  int hourly_gpus() const { return std::max(0, changes_.front().gpus - base_gpus_); }

 private:
  struct Change {
    Seconds at;
    int gpus = 0;  // held from then on
  };

  std::vector<int> gpus_;
  std::vector<int> replicas_;
  int base_gpus_;
  std::vector<Change> changes_;
};

}  // namespace moesim::detail
