#include "planning/cheapest.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "planning/alternatives.hpp"
#include "planning/compare.hpp"
#include "planning/host_memory.hpp"
#include "planning/search/offers.hpp"
#include "sim/evidence/uncertainty.hpp"

namespace moesim {
namespace {

constexpr int kUsualSimulationsForSearch = 100;

using detail::Goal;
using detail::HardwareSearch;
using detail::Outcome;
using detail::PlanSearch;

// One run of `moesim plan`.
class Planner {
 public:
  Planner(const Scenario& scenario, const Progress& progress, const std::function<bool()>& stopped)
      : scenario_(scenario),
        planning_(planning_of(scenario)),
        found_{survey_demand(scenario), scenario.slo},
        trials_(found_.demand, progress, kUsualSimulationsForSearch),
        goal_{found_.demand.peak, planning_.confidence.value_or(kUsualConfidence)},
        search_(trials_, scenario, scenarios_on_offer(scenario)) {
    scenario.require(
        found_.demand.stated(), "workload",
        "names no demand to plan for; add rate_per_s or concurrency, or give a trace with times");
    trials_.stop_when(stopped);
  }

  Cheapest run(Thoroughness thoroughness) {
    try {
      if (HardwareSearch::Found winner = find_winner(thoroughness)) {
        report_winner(winner);
      } else {
        report_nearest();
      }
    } catch (const SearchStopped&) {
      report_best_so_far();
    }
    found_.confidence = goal_.confidence;
    found_.simulations = trials_.simulations();
    count_candidates();
    return found_;
  }

 private:
  HardwareSearch::Found find_winner(Thoroughness thoroughness);
  HardwareSearch::Found best_over_the_years(HardwareSearch::Found winner);
  void weigh_rounding(HardwareSearch::Found& winner);
  void report_winner(HardwareSearch::Found winner);
  double weigh_certainty(HardwareSearch::Found& winner);
  void confirm_runners_up();
  void report_node_types(const Outcome& winner);
  void add_surer_among(const std::vector<Contender*>& others, double chance);
  void report_best();
  void report_best_so_far();
  void report_nearest();
  [[noreturn]] void explain_failure();
  void count_candidates();

  const Scenario& scenario_;
  PlanningSettings planning_;
  Cheapest found_;
  Trials trials_;
  Goal goal_;
  HardwareSearch search_;
};

HardwareSearch::Found Planner::find_winner(Thoroughness thoroughness) {
  const auto find = [&] {
    const HardwareSearch::Found winner = search_.find_winner(goal_);
    return thoroughness == Thoroughness::kExhaustive ? search_.exhaust(goal_) : winner;
  };
  if (const HardwareSearch::Found winner = find(); winner || planning_.confidence) return winner;
  goal_.confidence = 0.5;
  const HardwareSearch::Found winner = find();
  if (winner) {
    found_.warnings.push_back(
        fmt::format("Nothing meets the SLO with the usual confidence of {}, so the simulation is "
                    "taken at its word.",
                    kUsualConfidence));
  }
  return winner;
}

// Where demand grows, a dearer start with more room, or in smaller steps, may cost less in the end.
HardwareSearch::Found Planner::best_over_the_years(HardwareSearch::Found winner) {
  if (planning_.demand_growth_per_year == 0) return winner;
  const auto present_usd = [](const Outcome& of) {
    return detail::contender_of(of).cash_flow.present_usd;
  };
  for (PlanSearch& search : search_.searches()) {
    Outcome* best = search.best(goal_);
    if (best != nullptr && present_usd(*best) < present_usd(*winner.outcome) &&
        search.confirm(*best))
      winner = {&search, best};
  }
  return winner;
}

// Rounding that saves nothing is not worth its risk.
void Planner::weigh_rounding(HardwareSearch::Found& winner) {
  if (winner.outcome->proposal.faithful()) return;
  Goal faithful = goal_;
  faithful.faithful = true;
  const HardwareSearch::Found other = search_.find_alternative(faithful);
  if (!other) return;
  const Contender unrounded = detail::contender_of(*other.outcome);
  const bool wins = other.usd() <= winner.usd() &&
                    unrounded.cash_flow.present_usd <=
                        detail::contender_of(*winner.outcome).cash_flow.present_usd;
  if ((wins || goal_.confidence < kUsualConfidence) && !other.search->confirm(*other.outcome))
    return weigh_rounding(winner);
  if (wins) {
    winner = other;
  } else {
    found_.unrounded = unrounded;
  }
}

// Returns the winner's chance. A surer plan that is no dearer and no more unusual takes its place.
double Planner::weigh_certainty(HardwareSearch::Found& winner) {
  double chance = detail::chance_at_peak(trials_, winner.outcome->scenario, goal_.confidence);
  for (Outcome* surer : detail::surer_plans(winner, chance, planning_.attempts / 5.0)) {
    const bool free = surer->proposal.usd <= winner.usd() &&
                      surer->proposal.main->novelty <= winner.outcome->proposal.main->novelty;
    if (!free) {
      found_.surer.push_back(detail::contender_of(*surer));
    } else if (winner.search->confirm(*surer)) {
      winner.outcome = surer;
      chance = surer->goal.confidence;
    }
  }
  return chance;
}

// With the usual confidence, its margin covers the error of their rough trials.
void Planner::confirm_runners_up() {
  if (goal_.confidence >= kUsualConfidence) return;
  for_each_index(search_.node_types(), [&](std::size_t i) {
    search_.searches()[i].confirm_best(goal_, planning_.attempts / 2.0);
  });
}

void Planner::report_node_types(const Outcome& winner) {
  const std::vector<const Outcome*> outcomes = detail::best_of_each_node(search_, goal_, winner);
  for (const Outcome* outcome : outcomes) found_.by_node.push_back(detail::contender_of(*outcome));
  if (outcomes.size() > 1) found_.chance_cheapest = detail::chance_of_being_cheapest(outcomes);
}

void Planner::report_best() {
  if (!found_.best) return;
  const Assessment& best = *found_.best;
  found_.unmeasured_layout = detail::layout_is_unmeasured(resolve(best.scenario));
  found_.roundings = detail::roundings_of(best.scenario);
  std::ranges::copy(best.warnings, std::back_inserter(found_.warnings));
  found_.launches = launch_commands(best.scenario, found_.warnings);
  std::vector<Assessment> plans{best};
  for (std::size_t i = 1; i < found_.by_node.size(); ++i)
    plans.push_back({.at_demand = DemandCost{.if_rented = found_.by_node[i].if_rented}});
  found_.way = cheapest_way(plans, 0);
}

// Another alternative may be safe for less than the search for surer plans found.
void Planner::add_surer_among(const std::vector<Contender*>& others, double chance) {
  std::vector<Contender>& surer = found_.surer;
  for (const Contender* other : others) {
    if (!other->safe || chance >= kSafeChance) continue;
    const auto place = std::ranges::lower_bound(surer, kSafeChance, {}, &Contender::confidence);
    if (place != surer.end() && place->cost.tco_usd <= other->cost.tco_usd) continue;
    if (place != surer.end() && place->confidence <= other->confidence) {
      *place = *other;
    } else {
      surer.insert(place, *other);
    }
  }
}

void Planner::report_winner(HardwareSearch::Found winner) {
  winner = best_over_the_years(winner);
  weigh_rounding(winner);
  confirm_runners_up();
  const double chance = weigh_certainty(winner);
  const Outcome& won = *winner.outcome;
  report_node_types(won);
  const Scenario scenario = detail::named_scenario(won);
  const double near_load = detail::likely_highest_load(won);
  for_each_index(2, [&](std::size_t job) {
    if (job == 0) {
      found_.best =
          detail::assess_plan(trials_, scenario, {near_load, &scenario, goal_.confidence, chance});
    } else {
      found_.frontier = detail::faster_plans(winner);
    }
  });
  std::vector<Contender*> others;
  for (auto* contenders : {&found_.by_node, &found_.frontier}) {
    contenders->front().confidence = chance;
    contenders->front().safe = chance >= kSafeChance;
    for (std::size_t i = 1; i < contenders->size(); ++i) others.push_back(&(*contenders)[i]);
  }
  if (found_.unrounded) others.push_back(&*found_.unrounded);
  for_each_index(others.size(), [&](std::size_t i) {
    Contender& other = *others[i];
    other.safe =
        other.safe || detail::meets_at_peak(trials_, detail::roughly(other.scenario), kSafeChance);
    if (other.safe) other.confidence = std::max(other.confidence, kSafeChance);
  });
  add_surer_among(others, chance);
  if (won.lengthened)
    found_.warnings.emplace_back(
        "The workload is too short to show the steady state, so the winner's scenario has no "
        "length, and runs until its figures settle.");
  report_best();
}

// The leader is priced from one more run at the peak. Its highest load is not searched for.
void Planner::report_best_so_far() {
  found_ = {.demand = found_.demand, .slo = found_.slo, .interrupted = true};
  found_.warnings.emplace_back("The search was stopped early, so a cheaper plan may exist.");
  const HardwareSearch::Found leader = search_.best_so_far(goal_);
  if (!leader) return;
  Trials trials(found_.demand, {}, 1);
  found_.best = assess_at_peak(trials, detail::named_scenario(*leader.outcome));
  report_node_types(*leader.outcome);
  report_best();
}

// Trials that gave up early understate their misses, so each node type's nearest is run to its end.
void Planner::report_nearest() {
  double least = INFINITY;
  for (PlanSearch& search : search_.searches()) {
    const auto nearest = std::ranges::min_element(search.outcomes(), {}, [&](const Outcome& each) {
      return std::pair{each.goal.confidence != goal_.confidence, each.pressure};
    });
    if (nearest == search.outcomes().end() || !std::isfinite(nearest->pressure)) continue;
    const Scenario tried = detail::put_to_the_test(nearest->scenario, goal_.confidence);
    Trial trial = trials_.run(tried, goal_.load);
    for (int i = 1; i < planning_.seeds && missed_checks(trial).empty(); ++i)
      trial = trials_.run(reseeded(tried, i), trial.load);
    if (missed_checks(trial).empty()) trial.result = trials_.run_as_written(nearest->scenario);
    if (trial.pressure >= least) continue;
    least = trial.pressure;
    found_.nearest = nearest->scenario;
    found_.missed = missed_checks(trial);
    found_.warnings = trial.result.warnings;
  }
  if (!found_.nearest) explain_failure();
  // The limits are the user's own, and the figures are as bad as they may be at that confidence.
  for (SloCheck& check : found_.missed) {
    const auto own = scenario_.slo.limits.find(check.key);
    if (own == scenario_.slo.limits.end() || check.limit == 0) continue;
    check.value *= own->second / check.limit;
    check.limit = own->second;
  }
}

void Planner::explain_failure() {
  bool limited = false;
  for (PlanSearch& search : search_.searches()) {
    if (!search.refusal().empty()) throw InputError(search.refusal());
  }
  for (PlanSearch& search : search_.searches()) {
    const std::string& refusal = search.designs().refusal();
    scenario_.require(refusal.empty() || !search.designs().designs().empty(), "deployment",
                      "no layout that fits would start. For one, " + refusal);
    limited |= search.sizing().clusters_over_limits() > 0;
  }
  scenario_.fail(
      "planning",
      fmt::format(
          "no cluster of up to {} GPUs{} can hold {}{}; raise {}, or allow a smaller weight_dtype",
          planning_.max_gpus, limited ? " within the budget and the power" : "",
          scenario_.model.name, planning_.survive_node_failure ? " with a host to spare" : "",
          limited ? "those limits" : "max_gpus"));
}

void Planner::count_candidates() {
  const double usd = search_.best_so_far(goal_).usd();
  for (std::size_t i = 0; i < search_.node_types(); ++i) {
    PlanSearch& search = search_.searches()[i];
    detail::count_designs(search, goal_, usd, found_.tally);
    found_.clusters_over_limits += search.sizing().clusters_over_limits();
    if (found_.interrupted || search.best(goal_) != nullptr) continue;
    (search_.searched_in_full(search) ? found_.nodes_without : found_.nodes_passed_over)
        .push_back(search.designs().base().cluster.node.name);
  }
}

}  // namespace

Cheapest find_cheapest(const Scenario& scenario, Thoroughness thoroughness,
                       const Progress& progress) {
  return find_cheapest(scenario, thoroughness, progress, {});
}

Cheapest find_cheapest(const Scenario& scenario, Thoroughness thoroughness,
                       const Progress& progress, const std::function<bool()>& stopped) {
  scenario.require(
      !scenario.slo.limits.empty(), "slo",
      R"(is missing, so any deployment would do; add one, such as {"ttft_p95_ms": 1000, "tpot_p95_ms": 50})");
  check_apart_from_layout(scenario);
  Scenario searched = scenario;
  if (searched.planning && searched.planning->burst) {
    scenario.require(scenario.workload.peak_factor() > 1, "planning.burst",
                     "needs a load that varies; add workload.daily_cycle, or remove it");
    searched.planning->mixed_gpus = false;  // a mix counts nodes of one type
    // The hourly rent is for the cluster's GPU.
    scenario.require(searched.planning->nodes.size() <= 1, "planning.burst",
                     "has the rents of one node type; list only one in planning.nodes");
    if (searched.planning->nodes.empty()) searched.planning->nodes = {{scenario.cluster.node}};
  }
  Cheapest cheapest = detail::search_host_memory(
      searched, progress, [&](const Scenario& sized, const Progress& part) {
        return Planner(sized, part, stopped).run(thoroughness);
      });
  if (!planning_of(scenario).burst || !cheapest.best || cheapest.interrupted) return cheapest;
  Trials trials(cheapest.demand, {}, 1);
  trials.stop_when(stopped);
  try {
    cheapest.elastic = detail::plan_elastic(trials, cheapest.best->scenario, cheapest.confidence);
  } catch (const SearchStopped&) {
    cheapest.interrupted = true;
  }
  cheapest.simulations += trials.simulations();
  return cheapest;
}

}  // namespace moesim
