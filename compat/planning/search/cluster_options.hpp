// Stands behind the deprecated Market.
#pragma once

#include <list>
#include <vector>

#include "planning/search/candidate_queue.hpp"
#include "planning/search/offers.hpp"

namespace moesim::detail {

// Every cluster of one node type within the limits on GPUs, budget and power.
class ClusterOptions {
 public:
  ClusterOptions(const Scenario& scenario, const Demand& demand);

  // A number of nodes on one fabric.
  struct Option {
    LayoutSpace* space = nullptr;
    int nodes = 0;
    double tco_usd = 0;
    bool opened = false;
  };

  // From the cheapest up.
  std::vector<Option>& options() { return options_; }
  // Adds the layouts that use all its nodes to the queue, once. Estimating them takes time, so a
  // search opens only the options that it reaches.
  void open(Option& option, CandidateQueue& queue);

  // Layouts of the opened options that do not fit in memory.
  int misfits() const { return misfits_; }
  int unlaunchable() const { return unlaunchable_; }
  // Why the first of those would not start.
  const std::string& refusal() const { return refusal_; }
  // Clusters that were left out for the budget or the power.
  int over_limits() const { return over_limits_; }

  // For compat/planning/search/market.hpp, whose alias cannot add members.
  using Lot [[deprecated("use Option")]] = Option;
  [[deprecated("use options()")]] std::vector<Option>& lots() { return options_; }
  [[deprecated("use over_limits()")]] int lots_over_limits() const { return over_limits_; }

 private:
  std::list<LayoutSpace> spaces_;  // one for each fabric
  std::vector<Option> options_;
  int misfits_ = 0;
  int unlaunchable_ = 0;
  std::string refusal_;
  int over_limits_ = 0;
};

}  // namespace moesim::detail
