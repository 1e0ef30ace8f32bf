#include "planning/alternatives.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/random.hpp"
#include "planning/demand_cost.hpp"
#include "sim/evidence/uncertainty.hpp"

namespace moesim::detail {
namespace {

constexpr double kDearestAlternative = 4;  // times the winner's cost

// By how much its GPUs could be slower than its goal takes them to be, as believed.
double headroom_of(const Outcome& outcome) {
  const Proposal& proposal = outcome.proposal;
  const Duties duties = duties_of(proposal, outcome.goal);
  const auto of = [](const Design& design, const Duty& duty) {
    return std::exp(design.speed.mean) / design.curve.speed_for(duty);
  };
  const double main = of(*proposal.main, duties.main);
  return std::max(1.0, proposal.prefill != nullptr
                           ? std::min(main, of(*proposal.prefill, duties.prefill))
                           : main);
}

std::string format_text(Dtype dtype) {
  return fmt::format("{:.0f}-bit {}", std::floor(8 * bytes_of(dtype).value),
                     name_of(kDtypes, dtype));
}

// A plan's cost as its GPUs turn out faster or slower.
class ResizedCost {
 public:
  explicit ResizedCost(const Outcome& outcome)
      : usd_(outcome.proposal.usd), nodes_(purchase_of(outcome.scenario).nodes()) {
    const Scenario resolved = resolve(outcome.scenario);
    const StepDoubt doubt = step_doubt(resolved);
    deviation_ = doubt.error / kEightyPercent;
    of_model_ = doubt.of_model;
    // The search found that a node less would not do.
    used_nodes_ = std::max(nodes_ - 0.99, nodes_ / headroom_of(outcome)) /
                  std::exp(deviations_for(outcome.goal.confidence) * deviation_);
    double replica_nodes = 0;
    for (const auto& listed : pools_of(resolved.deployment))
      replica_nodes += 1.0 * listed.pool->replica_gpus() / resolved.node_of(*listed.pool).gpus;
    least_nodes_ = std::ceil(replica_nodes);
  }

  // Each is a draw from a standard normal distribution.
  double at(double common, double own) const {
    const double slowdown =
        std::exp(deviation_ * (std::sqrt(of_model_) * common + std::sqrt(1 - of_model_) * own));
    return usd_ / nodes_ * std::max(least_nodes_, std::ceil(used_nodes_ * slowdown));
  }

 private:
  double usd_;
  double nodes_;
  double used_nodes_ = 0;  // as simulated, with a fraction
  double least_nodes_ = 0;
  double deviation_ = 0;
  double of_model_ = 0;
};

}  // namespace

Scenario named_scenario(const Outcome& outcome) {
  Scenario scenario = outcome.scenario;
  for (const HardwareUse& use : purchase_of(scenario).hardware)
    scenario.name += fmt::format("{}{} x {}", scenario.name.empty() ? "" : " + ", use.cluster.nodes,
                                 use.cluster.node.name);
  return scenario;
}

Contender contender_of(const Outcome& outcome) {
  Assessment plan{.scenario = named_scenario(outcome), .purchase = purchase_of(outcome.scenario)};
  const Goal& goal = outcome.goal;
  DemandCost priced;
  price_years(plan, load_to_stand(plan.scenario, goal.load) * headroom_of(outcome),
              outcome.proposal.main->set->demand(), priced);
  return {std::move(plan.scenario),
          plan.purchase.cost(),
          outcome.tpot_ms > 0 ? 1e3 / outcome.tpot_ms : 0,
          goal.confidence >= kSafeChance,
          goal.confidence,
          priced.cash_flow,
          priced.if_rented};
}

double likely_highest_load(const Outcome& outcome) {
  const Goal& goal = outcome.goal;
  const Handicap handicap = outcome.proposal.main->doubts.at(deviations_for(goal.confidence));
  return load_to_stand(outcome.scenario, goal.load) * headroom_of(outcome) * handicap.slowdown *
         std::sqrt(handicap.token);
}

void count_designs(PlanSearch& search, const Goal& goal, double usd, SearchTally& tally) {
  constexpr double kHopefulSpeed = 1.4;
  DesignSet& set = search.designs();
  tally.out_of_memory += set.out_of_memory();
  tally.unlaunchable += set.unlaunchable();
  tally.listed += set.out_of_memory() + set.unlaunchable() + static_cast<int>(set.designs().size());
  const int cheaper_gpus = search.sizing().most_nodes(usd) * set.base().cluster.node.gpus;
  for (const Design& design : set.designs()) {
    if (design.tried) {
      ++tally.simulated;
    } else if (design.curve.speed_for({1e-9}) > kHopefulSpeed) {
      ++tally.ruled_out_by_bounds;
    } else {
      ++(search.gave_up() &&
                 merit_for(design, goal, cheaper_gpus) >= -cheaper_gpus * 2.0 * kHopefulSpeed
             ? tally.passed_over
             : tally.dearer);
    }
  }
}

std::vector<const Outcome*> best_of_each_node(HardwareSearch& search, const Goal& goal,
                                              const Outcome& winner) {
  std::multimap<double, const Outcome*> others;
  for (std::size_t i = 0; i < search.node_types(); ++i) {
    const Outcome* best = search.searches()[i].best(goal);
    const Proposal& won = winner.proposal;
    const bool same_nodes = best != nullptr && best->proposal.main->set == won.main->set &&
                            (won.prefill == nullptr || won.prefill->set == won.main->set);
    if (best != nullptr && !same_nodes)
      others.emplace(contender_of(*best).cash_flow.present_usd, best);
  }
  std::vector<const Outcome*> all{&winner};
  for (const auto& [usd, outcome] : others) all.push_back(outcome);
  return all;
}

double chance_of_being_cheapest(const std::vector<const Outcome*>& outcomes) {
  constexpr int kDraws = 4000;
  std::vector<ResizedCost> costs;
  costs.reserve(outcomes.size());
  for (const Outcome* outcome : outcomes) costs.emplace_back(*outcome);
  Rng random(1);
  int wins = 0;
  for (int draw = 0; draw < kDraws; ++draw) {
    const double common = random.normal();
    const double first = costs[0].at(common, random.normal());
    wins +=
        static_cast<int>(std::all_of(costs.begin() + 1, costs.end(), [&](const ResizedCost& other) {
          return first <= other.at(common, random.normal());
        }));
  }
  return 1.0 * wins / kDraws;
}

std::vector<Outcome*> surer_plans(const HardwareSearch::Found& winner, double chance,
                                  double attempts) {
  constexpr std::size_t kMostSteps = 2;
  std::vector<Outcome*> surer;
  Goal goal = winner.outcome->goal;
  goal.faithful = winner.outcome->proposal.faithful();
  goal.thorough = false;
  std::size_t steps = 0;
  for (const double confidence : {0.8, 0.9, 0.95, 0.99}) {
    if (confidence <= chance || (confidence > 0.95 && steps > 0) || ++steps > kMostSteps) continue;
    goal.confidence = confidence;
    winner.search->improve(goal, INFINITY, attempts);
    Outcome* best = winner.search->best(goal);
    if (best == nullptr || best->proposal.usd > winner.usd() * kDearestAlternative) break;
    if (!surer.empty() && best->proposal.usd <= surer.back()->proposal.usd) surer.pop_back();
    surer.push_back(best);
  }
  return surer;
}

std::vector<Contender> faster_plans(const HardwareSearch::Found& winner) {
  constexpr int kSteps = 2;
  constexpr double kEachStep = 0.6;  // of TPOT
  constexpr double kNoticeablyFaster = 1.03;
  constexpr double kLikelyMargin = 0.75;
  PlanSearch& search = *winner.search;
  Goal goal = winner.outcome->goal;
  goal.most_tpot_ms =
      winner.outcome->tpot_ms *
      winner.outcome->proposal.main->doubts.at(deviations_for(goal.confidence)).slowdown;
  goal.faithful = winner.outcome->proposal.faithful();
  for (int step = 0; step < kSteps && goal.most_tpot_ms > 0; ++step) {
    goal.most_tpot_ms *= kEachStep;
    const std::optional<Proposal> proposal =
        search.cheapest_likely(goal, winner.usd() * kDearestAlternative, kLikelyMargin);
    if (!proposal) break;
    search.attempt(*proposal, {goal.load, goal.confidence});
  }
  std::multimap<std::pair<double, double>, const Outcome*> passed;
  for (const Outcome& each : search.outcomes()) {
    if (each.passed && each.goal.confidence >= goal.confidence && each.proposal.usd >= winner.usd())
      passed.emplace(std::pair{each.proposal.usd, each.tpot_ms}, &each);
  }
  std::vector<Contender> frontier{contender_of(*winner.outcome)};
  double fastest_ms = winner.outcome->tpot_ms;
  for (const auto& [rank, each] : passed) {
    if (each->tpot_ms * kNoticeablyFaster >= fastest_ms) continue;
    fastest_ms = each->tpot_ms;
    frontier.push_back(contender_of(*each));
  }
  return frontier;
}

std::vector<std::string> roundings_of(const Scenario& chosen) {
  const Model& model = chosen.model;
  const Model served = served_model(chosen);
  std::vector<std::string> roundings;
  for (const auto& [what, own, checkpoint] :
       {std::tuple{"weights", weight_dtype(served), weight_dtype(model)},
        {"KV cache", served.precision.kv, model.precision.kv}}) {
    if (bytes_of(own) < bytes_of(checkpoint))
      roundings.push_back(
          fmt::format("{} in {}, not {}", what, format_text(own), format_text(checkpoint)));
  }
  return roundings;
}

}  // namespace moesim::detail
