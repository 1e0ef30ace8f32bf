// Puts designs together into deployments, and says which is likeliest to reach a goal at a price.
// Each pool is sized against its own limits. Nothing here simulates.
#pragma once

#include "planning/search/designs.hpp"

namespace moesim::detail {

// What a deployment must do.
struct Goal {
  double load = 0;  // in the demand's unit
  double confidence = 0.5;
  bool faithful = false;  // with no rounding that the scenario did not ask for
  double most_tpot_ms = INFINITY;
  int most_novelty = 100;
  bool thorough = false;  // no trial is rough, and no failure inferred
};

struct Proposal {
  Design* main = nullptr;
  int replicas = 0;  // spares included
  Design* prefill = nullptr;
  int prefill_replicas = 0;
  double usd = 0;     // present cost
  double margin = 0;  // by which it is believed to reach the goal, in standard deviations

  bool faithful() const { return main->faithful; }
  bool same_as(const Proposal& other) const {
    return std::tie(main, replicas, prefill, prefill_replicas) ==
           std::tie(other.main, other.replicas, other.prefill, other.prefill_replicas);
  }
};

// Of one replica of each pool.
struct Duties {
  Duty main;
  Duty prefill;
};
Duties duties_of(const Proposal& proposal, const Goal& goal);

// Higher for a design whose pool takes fewer GPUs to reach the goal.
double merit_for(const Design& design, const Goal& goal, int most_gpus);

class Sizing {
 public:
  // With two sets, every deployment has its prefill pool on the second's nodes.
  Sizing(DesignSet& main, DesignSet& prefill);

  // Within the limits on GPUs, budget and power.
  int most_nodes(double below_usd = INFINITY) const;
  int clusters_over_limits() const;

  std::optional<Proposal> likeliest_on(int nodes, const Goal& goal) const;
  std::optional<Proposal> likeliest_below(double usd, const Goal& goal) const;
  // The cheapest with that margin, of those that cost no more than `dearest`, which has it.
  Proposal cheapest_with(double margin, Proposal dearest, const Goal& goal) const;
  // The same designs with a node less, in each way that is not known to fail.
  std::vector<Proposal> with_a_node_less(const Proposal& proposal, const Goal& goal) const;

  Scenario scenario_of(const Proposal& proposal) const;

 private:
  struct Hardware {
    int fabric = 0;
    int nodes = 0;
    int prefill_nodes = 0;  // of the second type

    auto operator<=>(const Hardware&) const = default;  // NOLINT(modernize-use-nullptr)
  };
  class Filling;

  bool mixed() const { return main_ != prefill_; }
  CostSettings costs_of(const Hardware& hardware) const;
  double price_of(const Hardware& hardware) const;  // infinite beyond a limit
  Hardware hardware_of(const Proposal& proposal) const;
  int nodes_below(double usd, Hardware hardware, int Hardware::*count) const;

  DesignSet* main_;
  DesignSet* prefill_;
  PlanningSettings planning_;
  Bytes weights_;
  mutable std::map<Hardware, double> prices_;
};

}  // namespace moesim::detail
