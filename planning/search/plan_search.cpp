#include "planning/search/plan_search.hpp"

#include <algorithm>
#include <cmath>

#include "planning/search/lessons.hpp"
#include "sim/metrics/slo_checks.hpp"
#include "sim/steady/timescales.hpp"

namespace moesim::detail {
namespace {

constexpr std::int64_t kLongestCheckedRun = 100'000;  // requests
// A trial counts for one more attempt with each so many steps of one rank.
constexpr double kWorkOfAnAttempt = 4e4;
// If a trial counts for fewer attempts than this, a near miss gets its second look at once.
constexpr double kSmallTrial = 3.5;
// A search skips ahead to the cheapest proposal with this margin, which passes three times in five.
constexpr double kBoldMargin = 0.25;
// Until something has passed, each miss raises that by this much.
constexpr double kCautionForAMiss = 0.75;

double usd_of(const Outcome* outcome) {
  return outcome != nullptr ? outcome->proposal.usd : INFINITY;
}

bool reaches_slo(const Trial& trial) { return trial.holds && trial.result.slo.met; }

// A trial passes only if it is within each limit by its own error. One that fails for that alone
// could cost a node, so a much longer run has the last word.
Trial test_to_the_end(Trials& trials, Scenario scenario, double load) {
  constexpr int kTimesLonger = 4;
  constexpr double kWithinError = 1.04;
  Trial trial = trials.test(scenario, load);
  if (trial.holds || trial.pressure > kWithinError || trials.demand().kind != Demand::Kind::kRate ||
      has_one_off_events(scenario))
    return trial;
  scenario.workload = at_load(scenario.workload, trials.demand(), load,
                              kTimesLonger * trial.result.requests.arrived);
  if (Result longer = trials.run_as_written(scenario);
      longer.slo.met && longer.steady_state.reached)
    return {load, std::move(longer), true, 1};
  return trial;
}

}  // namespace

PlanSearch::PlanSearch(Trials& trials, DesignSet& main, DesignSet& prefill)
    : trials_(&trials), main_(&main), prefill_(&prefill), sizing_(main, prefill) {}

void PlanSearch::explore(const Goal& goal, DesignSet::Breadth breadth) {
  const int gpus = sizing_.most_nodes() * main_->base().cluster.node.gpus;
  main_->seed(gpus, breadth);
  main_->climb([&](const Design& design) { return merit_for(design, goal, gpus); },
               breadth == DesignSet::Breadth::kFirstEngine ? 1 : 3);
}

double PlanSearch::likely_usd(const Goal& goal) const {
  const std::optional<Proposal> dearest = sizing_.likeliest_below(INFINITY, goal);
  return dearest && dearest->margin >= 0 ? sizing_.cheapest_with(0, *dearest, goal).usd : INFINITY;
}

std::optional<Proposal> PlanSearch::cheapest_likely(const Goal& goal, double below_usd,
                                                    double margin) {
  return next(goal, below_usd, margin, margin);
}

bool PlanSearch::settle(const Proposal& proposal) {
  const bool grew = main_->expand(*proposal.main);
  if (proposal.prefill == nullptr) return !grew;
  return !prefill_->expand(*proposal.prefill) && !grew &&
         prefill_->runs_beside(*proposal.prefill, *proposal.main);
}

std::optional<Proposal> PlanSearch::next(const Goal& goal, double usd, double least_margin,
                                         double bold_margin) {
  for (;;) {
    trials_->throw_if_stopped();
    std::optional<Proposal> proposal = sizing_.likeliest_below(usd, goal);
    if (!proposal || proposal->margin < least_margin) return {};
    // With no price to beat, the likeliest is the largest cluster, where a small one may do as
    // well.
    const double enough =
        std::isfinite(usd) ? bold_margin : std::min(bold_margin, proposal->margin - kBoldMargin);
    if (proposal->margin >= enough) proposal = sizing_.cheapest_with(enough, *proposal, goal);
    if (settle(*proposal)) return proposal;
  }
}

Outcome& PlanSearch::attempt(const Proposal& proposal, const Goal& goal) {
  Outcome outcome{proposal, goal, sizing_.scenario_of(proposal), false, INFINITY};
  try {
    const Scenario tried = put_to_the_test(outcome.scenario, goal.confidence);
    if (const LaunchCheck launch = check_launch(tried); !launch.possible)
      throw InputError("no layout that fits would start: " + launch.reasons[0]);
    const Trial trial = goal.thorough ? test_to_the_end(*trials_, tried, goal.load)
                                      : trials_->test(roughly(tried), goal.load);
    const SloCheck* tightest = tightest_check(trial.result.slo);
    outcome.passed = reaches_slo(trial);
    outcome.pressure =
        trial.holds && tightest != nullptr ? slo_pressure(*tightest) : trial.pressure;
    outcome.near_miss = !outcome.passed && !goal.thorough && outcome.pressure < kNearMiss;
    outcome.tpot_ms = trial.result.latency_ms.tpot.mean / tried.deployment.slowdown;
    weight_ = 1 + trial.result.detail.work / kWorkOfAnAttempt;
    learn_from(trial, outcome.passed, proposal, goal);
  } catch (const InputError& error) {  // a setting of the scenario rules this layout out
    if (refusal_.empty()) refusal_ = error.what();
    rule_out(proposal, goal);
  }
  proposal.main->tried = true;
  if (proposal.prefill != nullptr) proposal.prefill->tried = true;
  return outcomes_.emplace_back(std::move(outcome));
}

void PlanSearch::improve(const Goal& goal, double usd, double attempts) {
  // A trial is worth its attempts if all that are left would together have about an even chance.
  constexpr double kEvenChance = 0.25;
  int misses = 0;
  for (double spent = 0; spent < attempts;) {
    usd = std::min(usd, usd_of(best(goal)));
    const double least_chance = std::min(0.5, kEvenChance * weight_ / attempts);
    // The estimate is far off more often than a normal distribution says, so small trials reach
    // further.
    const double least_margin =
        deviations_for(std::isfinite(usd) ? least_chance : least_chance / 100) *
        (weight_ < kSmallTrial ? 2 : 1);
    const bool first = outcomes_.empty() && !std::isfinite(usd);
    const std::optional<Proposal> proposal =
        next(goal, usd, first ? -HUGE_VAL : least_margin,
             std::isfinite(usd) ? kBoldMargin : kBoldMargin + kCautionForAMiss * misses++);
    gave_up_ = proposal.has_value();
    if (!proposal) return;
    Outcome* outcome = &attempt(*proposal, goal);
    if (outcome->near_miss && weight_ < kSmallTrial) {
      const double weight = weight_;
      Goal again = goal;
      again.thorough = true;
      outcome->near_miss = false;
      outcome = &attempt(*proposal, again);
      weight_ = weight;
    }
    // Until something passes there is no answer, which is worth more attempts.
    spent = outcome->passed ? 0 : spent + (std::isfinite(usd) ? weight_ : weight_ / 4);
  }
}

void PlanSearch::exhaust(Goal goal, double usd) {
  goal.thorough = true;
  gave_up_ = false;
  while (const auto proposal = sizing_.likeliest_below(std::min(usd, usd_of(best(goal))), goal)) {
    if (proposal->prefill == nullptr || prefill_->runs_beside(*proposal->prefill, *proposal->main))
      attempt(*proposal, goal);
  }
}

void PlanSearch::trim(Goal goal, double usd) {
  constexpr double kLeastMargin = -2.3;
  constexpr std::size_t kMostSecondLooks = 2;
  goal.thorough = true;
  for (bool passed = true; passed;) {
    const Outcome* leader = best(goal);
    usd = std::min(usd, usd_of(leader));
    std::vector<Proposal> cheaper;
    if (leader != nullptr) cheaper = sizing_.with_a_node_less(leader->proposal, goal);
    std::erase_if(cheaper, [&](const Proposal& each) {
      return each.margin < kLeastMargin || each.usd >= usd;
    });
    std::multimap<double, Outcome*> near_misses;
    for (Outcome& each : outcomes_) {
      if (each.near_miss && each.goal.confidence == goal.confidence &&
          (each.proposal.faithful() || !goal.faithful) && each.proposal.usd < usd)
        near_misses.emplace(each.pressure, &each);
    }
    for (const auto& [pressure, miss] : near_misses) {
      const auto listed = [of = miss](const Proposal& each) { return each.same_as(of->proposal); };
      if (cheaper.size() < kMostSecondLooks && std::ranges::none_of(cheaper, listed))
        cheaper.push_back(miss->proposal);
      miss->near_miss = false;
    }
    passed = std::ranges::any_of(cheaper,
                                 [&](const Proposal& each) { return attempt(each, goal).passed; });
  }
}

void PlanSearch::simplify(Goal goal) {
  constexpr int kMostTrials = 3;
  for (int trial = 0; trial < kMostTrials; ++trial) {
    const Outcome* leader = best(goal);
    if (leader == nullptr) return;
    goal.most_novelty = leader->proposal.main->novelty - 1;
    // A large trial is not spent on a long shot.
    const double least_margin = weight_ < kSmallTrial ? -2 : 0.5;
    const std::optional<Proposal> plainer =
        next(goal, std::nextafter(leader->proposal.usd, INFINITY), least_margin, INFINITY);
    if (!plainer) return;
    attempt(*plainer, goal);
  }
}

bool PlanSearch::confirm(Outcome& outcome) {
  if (outcome.confirmed) return true;
  Scenario& scenario = outcome.scenario;
  Goal goal = outcome.goal;
  goal.thorough = true;
  const Scenario tried = put_to_the_test(scenario, goal.confidence);
  std::vector<Trial> others(planning_of(scenario).seeds - 1);
  // As written is what `moesim run --check` judges. That adds nothing if it is the trial without
  // its handicap, and below even odds it is not meant to pass.
  const bool like_trial = scenario.workload.open_ended() && goal.confidence >= kUsualConfidence &&
                          !has_one_off_events(scenario);
  const bool as_written =
      trials_->demand().requests <= kLongestCheckedRun && goal.confidence >= 0.5 && !like_trial;
  Result written;
  for_each_index(others.size() + (as_written ? 1 : 0), [&](std::size_t i) {
    if (i == others.size()) {
      written = trials_->run_as_written(scenario);
    } else {
      others[i] = test_to_the_end(*trials_, reseeded(tried, static_cast<int>(i) + 1), goal.load);
    }
  });
  if (const auto failed = std::ranges::find_if_not(others, reaches_slo); failed != others.end()) {
    learn_from(*failed, false, outcome.proposal, goal);
    return outcome.passed = false;
  }
  // A short workload can miss by chance, or by starting cold, so it is run to its steady state
  // instead. Not so if it has a one-off event, such as a fault, which a longer run would dilute.
  if (!written.slo.met && written.long_run && scenario.workload.rate_per_s &&
      scenario.workload.trace.empty() && !has_one_off_events(scenario)) {
    scenario.workload.requests.reset();
    scenario.workload.duration_s.reset();
    outcome.lengthened = true;
    written = trials_->run_as_written(scenario);
  }
  outcome.confirmed = outcome.passed = written.slo.met;
  if (!outcome.passed) learn_from({goal.load, std::move(written)}, false, outcome.proposal, goal);
  return outcome.passed;
}

void PlanSearch::confirm_best(const Goal& goal, double attempts) {
  for (Outcome* leader = best(goal); leader != nullptr && !confirm(*leader); leader = best(goal))
    improve(goal, INFINITY, attempts);
}

Outcome* PlanSearch::best(const Goal& goal) {
  const auto rank = [](const Outcome& each) {
    return std::tuple{each.proposal.usd, !each.proposal.faithful(), !each.confirmed,
                      each.proposal.main->novelty};
  };
  Outcome* best = nullptr;
  for (Outcome& each : outcomes_) {
    if (each.passed && each.goal.confidence >= goal.confidence && each.goal.load >= goal.load &&
        (each.proposal.faithful() || !goal.faithful) && each.tpot_ms <= goal.most_tpot_ms &&
        (best == nullptr || rank(each) < rank(*best)))
      best = &each;
  }
  return best;
}

}  // namespace moesim::detail
