#include "planning/search/best_layout.hpp"

#include <algorithm>
#include <cmath>

#include "planning/highest_load.hpp"
#include "planning/search/plan_search.hpp"

namespace moesim {
namespace {

using detail::Goal;
using detail::Proposal;

// Low enough for requests to be served alone.
double lightest_load(const Demand& demand) {
  return demand.kind == Demand::Kind::kClients ? 1 : 1e-3;
}

class LayoutChoice {
 public:
  LayoutChoice(Trials& trials, const Scenario& scenario)
      : trials_(trials),
        scenario_(scenario),
        designs_(scenario, trials.demand(), LayoutSpace::Precisions::kAsGiven),
        search_(trials, designs_, designs_) {
    designs_.seed(scenario.cluster.gpus(), detail::DesignSet::Breadth::kAllEngines);
  }

  std::optional<Proposal> likeliest(double load) {
    const Goal goal{load};
    designs_.climb(
        [&](const detail::Design& design) {
          return merit_for(design, goal, scenario_.cluster.gpus());
        },
        3);
    std::optional<Proposal> proposal;
    do {
      proposal = search_.sizing().likeliest_on(scenario_.cluster.nodes, goal);
    } while (proposal && !search_.settle(*proposal));
    return proposal;
  }

  // The most that some layout is believed to carry.
  double likely_load() {
    double low = lightest_load(trials_.demand());
    for (double high = 1e5; high > low * kRoughLoads;) {
      const double middle = std::sqrt(low * high);
      const std::optional<Proposal> proposal =
          search_.sizing().likeliest_on(scenario_.cluster.nodes, {middle});
      (proposal && proposal->margin > 0 ? low : high) = middle;
    }
    return trials_.demand().kind == Demand::Kind::kClients ? std::floor(low) : low;
  }

  Scenario scenario_of(const Proposal& proposal) const {
    Scenario laid_out = search_.sizing().scenario_of(proposal);
    laid_out.cluster.nodes = scenario_.cluster.nodes;
    return laid_out;
  }

  detail::PlanSearch& search() { return search_; }

 private:
  Trials& trials_;
  const Scenario& scenario_;
  detail::DesignSet designs_;
  detail::PlanSearch search_;
};

}  // namespace

// Finding a layout's highest load takes many trials. So each candidate gets a single one, above the
// best load so far.
FoundLayout best_layout(Trials& trials, const Scenario& scenario) {
  constexpr double kLeastMargin = -2;
  const Demand& demand = trials.demand();
  const bool clients = demand.kind == Demand::Kind::kClients;
  // Only what more load makes harder decides the highest load.
  Scenario asked = scenario;
  std::erase_if(asked.slo.limits, [](const auto& limit) {
    return !tightens_with_load({.key = limit.first, .floor = limit.first == "output_tokens_per_s"});
  });
  if (asked.planning) asked.planning->survive_node_failure = false;  // spares come on top
  LayoutChoice choice(trials, asked);
  if (!choice.likeliest(choice.likely_load()))
    return {resolve(scenario)};  // throws, and says what would fit

  std::optional<Proposal> best;
  double best_load = 0;
  for (int failures = 0; failures < planning_of(scenario).attempts / 2 + 1;) {
    // Until one passes, each failure halves the load.
    const double hoped =
        std::max(lightest_load(demand), choice.likely_load() * (best ? 1 : std::exp2(-failures)));
    const double load = std::max({clients ? std::floor(hoped) : hoped, best_load * kRoughLoads,
                                  clients ? best_load + 1 : 0});
    const Goal goal{clients ? std::ceil(load) : load};
    const std::optional<Proposal> proposal = choice.likeliest(goal.load);
    if (!proposal || (best && proposal->margin < kLeastMargin)) break;
    ++failures;
    if (!choice.search().attempt(*proposal, goal).passed) continue;
    best = proposal;
    best_load = goal.load;
    failures = 0;
  }
  const std::list<detail::Outcome>& tried = choice.search().outcomes();
  const detail::Outcome& nearest = *std::ranges::min_element(tried, {}, &detail::Outcome::pressure);
  if (!std::isfinite(nearest.pressure)) throw InputError(choice.search().refusal());
  FoundLayout found{choice.scenario_of(best.value_or(nearest.proposal)), best_load};
  found.scenario.slo = scenario.slo;
  found.scenario.planning = scenario.planning;
  return found;
}

}  // namespace moesim
