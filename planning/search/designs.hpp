// The replica designs of one node type that a search has looked at. There are tens of thousands, so
// it begins with a few of each kind, and adds the neighbours of those that look best.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>

#include "planning/search/speed_beliefs.hpp"

namespace moesim::detail {

class DesignSet;

// One that fits in memory and would start.
struct Design {
  DesignSet* set = nullptr;
  Stack stack;
  ReplicaDesign replica;
  LoadCurve curve;
  Doubts doubts;
  SpeedBeliefs::Belief speed;
  bool faithful = true;  // the search has not rounded the weights or the KV cache
  int novelty = 0;       // choices that differ from the scenario's; ties go to the fewest

  struct Failure {
    double load;  // of one replica
    double confidence;
    bool inferred = false;  // from a rough trial's near miss, or from the failure of a twin
  };
  std::vector<Failure> failures = {};
  // Of a prefill design: the drafts and redundant experts of decode pools that it cannot go with.
  std::set<std::pair<int, int>> misfits = {};
  bool tried = false;
  bool expanded = false;

  int gpus() const { return replica.shape.gpus(); }
  Phase phase() const { return replica.phase; }
  // Whether a decode design can share a deployment with a prefill design of its own set.
  bool goes_with(const Design& prefill) const;
};

// Not for several threads at once.
class DesignSet {
 public:
  // With kAsGiven the engine, drafts and fabric are the scenario's too. The demand must outlive it.
  DesignSet(Scenario scenario, const Demand& demand, LayoutSpace::Precisions choices);
  DesignSet(const DesignSet&) = delete;
  DesignSet& operator=(const DesignSet&) = delete;

  const Scenario& base() const { return base_; }
  const Demand& demand() const { return *demand_; }
  const std::vector<Fabric>& fabrics() const { return fabrics_; }
  std::deque<Design>& designs() { return designs_; }

  enum class Breadth { kFirstEngine, kAllEngines, kEverything };
  void seed(int most_gpus, Breadth breadth);
  // Adds what differs from it in one choice. Returns whether that was still to do.
  bool expand(Design& design);
  // Expands the best few of each phase until they stay the best. A merit of -infinity leaves one
  // out.
  void climb(const std::function<double(const Design&)>& merit, std::size_t few);
  // The design that is most like `design`, and can share a deployment with `partner`.
  Design* to_go_with(const Design& design, const Design& partner);
  // Whether a prefill design still runs with the drafts and experts of a decode design.
  bool runs_beside(Design& prefill, const Design& decode);

  void observe(const Design& design, double log_speed, double noise);
  // On as many nodes as it takes. A prefill design of another set brings its own nodes.
  Scenario scenario_of(const Design& main, int replicas, const Design* prefill,
                       int prefill_replicas);

  int out_of_memory() const { return out_of_memory_; }
  int unlaunchable() const { return unlaunchable_; }
  const std::string& refusal() const { return refusal_; }  // of the first of those

 private:
  LayoutSpace& space(const Stack& stack);
  std::vector<Phase> phases() const;
  const std::vector<ReplicaShape>& shapes(const Stack& stack, Phase phase);
  std::vector<ReplicaDesign> variants(const Stack& stack, const ReplicaShape& shape, Phase phase);
  void seed_sizes(const Stack& stack, Phase phase, Storing storing);
  Design* add(const Stack& stack, const ReplicaDesign& replica);
  Design* add_like(const Stack& stack, const ReplicaDesign& model);
  std::vector<Stack> stacks_for(Phase phase) const;
  Doubts doubts_about(const Design& design);

  Scenario base_;
  const Demand* demand_;
  LayoutSpace::Precisions choices_;
  std::vector<Fabric> fabrics_;
  std::vector<Engine> engines_;
  std::vector<std::optional<Speculation>> drafts_;
  int most_gpus_ = 0;
  Storing faithful_;  // the fewest bits that round nothing, or else the most on offer

  std::map<Stack, LayoutSpace> spaces_;
  std::map<std::pair<Engine, Phase>, std::vector<ReplicaShape>> shapes_;
  std::deque<Design> designs_;
  std::map<std::pair<Stack, ReplicaDesign>, Design*> seen_;  // null if it cannot run
  std::map<std::tuple<Engine, bool, Dtype, bool>, Doubts> doubts_;
  SpeedBeliefs beliefs_;
  int out_of_memory_ = 0;
  int unlaunchable_ = 0;
  std::string refusal_;
};

}  // namespace moesim::detail
