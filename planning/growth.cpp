#include "planning/growth.hpp"

#include <algorithm>
#include <cmath>

#include "planning/fleet.hpp"
#include "planning/search/plan_search.hpp"

namespace moesim::detail {
namespace {

constexpr int kMostSimulatedGpus = 2048;
constexpr int kMostGrowthTrials = 12;
constexpr double kGrowthStep = 0.03;  // of a large pool's replicas

int nodes_of(const Scenario& scenario) { return purchase_of(scenario).nodes(); }

class Grower {
 public:
  Grower(Trials& trials, const Assessment& plan)
      : trials_(trials),
        own_(plan.scenario),
        replicas_(replicas_for(own_, plan.max_load.value, trials.demand().peak)) {
    auto count = replicas_.begin();
    for (const auto& listed : pools_of(own_.deployment)) {
      *count = std::max(*count, listed.pool->replicas);
      ++count;
    }
  }

  Scenario scenario() const { return with_replicas(own_, replicas_); }

  // Adds to the pool that falls short. Returns whether it came to hold.
  bool add_until_it_holds() {
    while (trials_left_ > 0) {
      const Trial trial = test(replicas_);
      if (trial.holds) return true;
      const bool prefill = find_bottleneck(trial).resource == "prefill_pool";
      int& count = replicas_[prefill ? 1 : 0];
      count += step_for(count);
      grew_ = true;
    }
    return false;
  }

  // Pools do not scale alike, and more replicas share their queues better.
  void remove_while_it_holds() {
    if (grew_ && replicas_.size() == 1) return;
    for (std::size_t pool = replicas_.size(); pool-- > 0;) {
      const int least = pools_of(own_.deployment)[pool].pool->replicas;
      for (std::vector<int> fewer = replicas_;
           trials_left_ > 0 && (fewer[pool] -= step_for(fewer[pool])) >= least;) {
        if (nodes_of(with_replicas(own_, fewer)) == nodes_of(scenario())) continue;
        if (!has_spares(fewer) || !test(fewer).holds) break;
        replicas_ = fewer;
      }
    }
  }

 private:
  static int step_for(int replicas) {
    return std::max(1, static_cast<int>(replicas * kGrowthStep));
  }

  bool has_spares(const std::vector<int>& replicas) const {
    return std::ranges::equal(replicas_for(own_, INFINITY, 1), replicas, std::less_equal{});
  }

  Trial test(const std::vector<int>& replicas) {
    --trials_left_;
    return trials_.test(put_to_the_test(with_replicas(own_, replicas), 0.5), trials_.demand().peak);
  }

  Trials& trials_;
  const Scenario& own_;
  std::vector<int> replicas_;
  int trials_left_ = kMostGrowthTrials;
  bool grew_ = false;
};

// Another layout may do with fewer nodes than more replicas of this one take.
std::optional<Scenario> laid_out_anew(Trials& trials, const Scenario& given,
                                      const Scenario& grown) {
  Scenario open = given;
  PlanningSettings& planning = open.planning ? *open.planning : open.planning.emplace();
  planning.max_gpus = grown.cluster.gpus() - 1;
  planning.max_capex_usd = planning.max_tco_usd = planning.max_power_kw = {};
  open.deployment.pool.replicas = 0;
  open.deployment.prefill.reset();
  DesignSet designs(open, trials.demand(), LayoutSpace::Precisions::kAsGiven);
  PlanSearch search(trials, designs, designs);
  const Goal goal{trials.demand().peak};
  search.explore(goal, DesignSet::Breadth::kAllEngines);
  search.improve(goal, purchase_of(grown).cost().tco_usd, planning.attempts / 2.0);
  const Outcome* best = search.best(goal);
  if (best == nullptr) return {};
  Scenario found = best->scenario;
  found.planning = given.planning;
  found.cluster.nodes = std::max(found.cluster.nodes, given.cluster.nodes);
  return found;
}

// The highest load at which arithmetic gives the replicas that were simulated.
double load_that_needs(const Scenario& grown, double estimate, double peak) {
  double least = 0;
  double most = INFINITY;
  for (const auto& listed : pools_of(grown.deployment)) {
    const Pool& pool = *listed.pool;
    const int serving =
        pool.replicas - spare_replicas(grown, pool.replica_gpus(), grown.node_of(pool));
    least = std::max(least, peak * pool.replicas / serving);
    if (serving > 1) most = std::min(most, peak * pool.replicas / (serving - 0.99));
  }
  return std::max(least, std::min(estimate, most));
}

}  // namespace

Grown grow(Trials& trials, const Assessment& plan, const Scenario* open) {
  Grower grower(trials, plan);
  const Scenario in_proportion = grower.scenario();
  Grown grown{
      in_proportion, 0,
      gpus_in_use(in_proportion.deployment) <= kMostSimulatedGpus && grower.add_until_it_holds()};
  if (grown.simulated) {
    grower.remove_while_it_holds();
    grown.scenario = grower.scenario();
    if (open != nullptr && grown.scenario.cluster.nodes > plan.scenario.cluster.nodes + 1)
      grown.scenario = laid_out_anew(trials, *open, grown.scenario).value_or(grown.scenario);
  }
  const double scale =
      1.0 * gpus_in_use(grown.scenario.deployment) / gpus_in_use(plan.scenario.deployment);
  grown.load = load_that_needs(grown.scenario, plan.max_load.value * scale, trials.demand().peak);
  return grown;
}

}  // namespace moesim::detail
