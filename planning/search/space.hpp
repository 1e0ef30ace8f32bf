// Lists the deployments that a search may try, each with its estimated load.
#pragma once

#include <map>

#include "planning/search/estimate.hpp"

namespace moesim {

// How one replica is laid out.
struct ReplicaShape {
  int tp = 1;
  int dp = 1;
  int ep = 1;
  int pp = 1;
  AllToAll all_to_all = AllToAll::kGatherScatter;

  int gpus() const { return tp * dp * pp; }
  auto operator<=>(const ReplicaShape&) const = default;  // NOLINT(modernize-use-nullptr)
};

// How the model is stored on the GPUs, which is the same in all pools of a deployment.
struct Storing {
  Dtype weights = Dtype::kBf16;
  Dtype kv = Dtype::kBf16;
  int redundant_experts = 0;

  auto operator<=>(const Storing&) const = default;  // NOLINT(modernize-use-nullptr)
};

// All that the search chooses about one replica.
struct ReplicaDesign {
  ReplicaShape shape;
  Storing storing;
  int max_batch_tokens = 0;
  int max_batch_requests = 0;
  Phase phase = Phase::kBoth;

  auto operator<=>(const ReplicaDesign&) const = default;  // NOLINT(modernize-use-nullptr)
};

// A whole deployment. Its loads are estimates, in the demand's unit.
struct Candidate {
  int nodes = 0;
  ReplicaDesign main;
  int replicas = 0;
  std::optional<ReplicaDesign> prefill;
  int prefill_replicas = 0;

  double likely_load = 0;    // the highest within the SLO, as estimated
  double greatest_load = 0;  // an upper bound on it; infinite where the estimate gives none
  double idle_pressure = 0;  // the greatest latency / limit, for a request that is served alone
  // How many of the two, the weights and the KV cache, are quantised below the checkpoint.
  int roundings = 0;
};

// The deployments that one node type on one fabric allows. What the scenario sets, other than the
// layout, stays as it is. Not for several threads at once.
class LayoutSpace {
 public:
  enum class Precisions { kAsGiven, kSearched };

  // The demand must outlive it.
  LayoutSpace(Scenario scenario, const Demand& demand, Precisions precisions);
  LayoutSpace(const LayoutSpace&) = delete;
  LayoutSpace& operator=(const LayoutSpace&) = delete;

  const Scenario& base() const { return base_; }

  struct Listing {
    std::vector<Candidate> candidates;
    int misfits = 0;       // designs left out, as they cannot hold the model and a median request
    int unlaunchable = 0;  // and as the engine would not start them
    std::string refusal = {};  // why, for the first of those
  };
  // Each has as many replicas as the nodes hold, unless the scenario says how many.
  Listing list(int nodes);

  Scenario scenario_of(const Candidate& candidate) const;
  int nodes_in_use(const Candidate& candidate) const;
  double estimated_tpot_ms(const Candidate& candidate, double requests_per_s);
  double estimated_pressure(const Candidate& candidate, double requests_per_s);

  std::vector<ReplicaShape> shapes(int most_gpus, Phase phase) const;
  std::vector<ReplicaDesign> designs(const ReplicaShape& shape, Phase phase) const;
  const PlanningSettings& lists() const { return lists_; }

  // What can be said of one replica without a simulation.
  struct Fit {
    std::optional<ReplicaEstimate> estimate;  // absent if it is refused, or does not fit
    bool out_of_memory = false;
    std::string refusal;         // why the engine would not start it
    bool holds_longest = false;  // of the demand's requests
    int roomier_batch = 0;       // a batch limit that would fill its memory, if its own does not
  };
  Fit fit(const ReplicaDesign& design);

 private:
  // What the estimate says of one replica, in requests a second.
  struct Rating : Fit {
    double likely_rate = 0;
    double greatest_rate = 0;
    double idle_pressure = 0;
  };

  std::optional<AllToAll> exchange_for(const ReplicaShape& shape, Phase phase) const;
  std::vector<std::pair<int, int>> batch_limits(const ReplicaShape& shape, Phase phase) const;
  void apply(const Storing& storing, Scenario& scenario) const;
  Pool pool_of(const Scenario& scenario, const ReplicaDesign& design, int replicas) const;
  const Rating& rating(const ReplicaDesign& design);
  Candidate rated(Candidate candidate);
  std::optional<Candidate> with_prefill_pool(Candidate candidate,
                                             const std::vector<ReplicaShape>& shapes);
  void add_splits(int nodes, Listing& listing);

  Scenario base_;
  Scenario scratch_;  // `base_` with the precisions and experts of the design being rated
  const Demand* demand_;
  PlanningSettings lists_;  // the values to try, with the defaults filled in
  Profile profile_;
  bool bounded_;  // see estimate_is_a_bound()
  std::map<ReplicaDesign, Rating> ratings_;
  std::map<std::tuple<ReplicaShape, Dtype, Dtype, int, int, bool>, std::shared_ptr<const StepCurve>>
      curves_;
};

// The scenario's "planning", or the defaults.
PlanningSettings planning_of(const Scenario& scenario);

}  // namespace moesim
