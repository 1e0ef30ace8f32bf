#include "planning/cheapest.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "planning/compare.hpp"
#include "planning/search/hunt.hpp"

namespace moesim {
namespace {

constexpr int kUsualSimulationsForNode = 50;
constexpr double kFrontierReach = 4;  // times the winner's cost
constexpr double kNoticeablyFaster = 1.03;

using Hunts = std::deque<Hunt>;

void on_each(Hunts& hunts, const std::function<void(Hunt&)>& work) {
  for_each_index(hunts.size(), [&](std::size_t i) { work(hunts[i]); });
}

// Null if nothing meets the SLO.
Hunt* leading(Hunts& hunts) {
  Hunt* leader = nullptr;
  for (Hunt& hunt : hunts) {
    if (hunt.best() != nullptr &&
        (leader == nullptr || hunt.best()->tco_usd < leader->best()->tco_usd))
      leader = &hunt;
  }
  return leader;
}

double cost_to_beat(Hunts& hunts) {
  const Hunt* leader = leading(hunts);
  return leader != nullptr ? leader->best()->tco_usd : INFINITY;
}

// Each node type gets a short search of its own, and then a longer one below the cheapest of all.
void search(Hunts& hunts, int attempts) {
  on_each(hunts, [&](Hunt& hunt) {
    hunt.climb();
    hunt.undercut(INFINITY, attempts / 4);
  });
  const double tco_usd = cost_to_beat(hunts);
  if (std::isfinite(tco_usd)) {
    on_each(hunts, [&](Hunt& hunt) { hunt.undercut(tco_usd, attempts - attempts / 4); });
  } else {
    on_each(hunts, [](Hunt& hunt) { hunt.approach(); });
    on_each(hunts, [&](Hunt& hunt) { hunt.undercut(INFINITY, attempts - attempts / 4); });
  }
  if (Hunt* leader = leading(hunts)) leader->polish(attempts / 2);
}

Scenario named_scenario(const Entrant& entrant) {
  Scenario scenario = entrant.scenario();
  scenario.name = fmt::format("{} x {}", scenario.cluster.nodes, scenario.cluster.node.name);
  return scenario;
}

Contender contender_of(const Entrant& entrant) {
  Scenario scenario = named_scenario(entrant);
  const Cost cost = purchase_of(scenario).cost();
  return {std::move(scenario), cost, entrant.tpot_ms > 0 ? 1e3 / entrant.tpot_ms : 0};
}

void explore_speed(Trials& trials, Hunts& hunts, const Entrant& winner) {
  on_each(hunts, [&](Hunt& hunt) {
    std::vector<Entrant*> chosen;
    double fastest_ms = winner.tpot_ms;
    for (const auto& [entrant, tpot_ms] :
         hunt.fastest_up_to(winner.tco_usd * kFrontierReach, winner.requests_per_s)) {
      if (tpot_ms * kNoticeablyFaster > fastest_ms) continue;
      fastest_ms = tpot_ms;
      chosen.push_back(entrant);
    }
    hunt.shortlist().try_all(trials, trials.demand().peak, chosen);
  });
}

std::vector<Contender> frontier_of(Hunts& hunts, const Entrant& winner) {
  std::vector<const Entrant*> passed;
  for (Hunt& hunt : hunts) {
    for (const Entrant& entrant : hunt.shortlist().entrants()) {
      if (entrant.meets && entrant.tco_usd >= winner.tco_usd) passed.push_back(&entrant);
    }
  }
  std::ranges::stable_sort(passed, {}, [](const Entrant* each) {
    return std::pair{each->tco_usd, each->tpot_ms};
  });
  std::vector<Contender> frontier{contender_of(winner)};
  double fastest_ms = winner.tpot_ms;
  for (const Entrant* entrant : passed) {
    if (entrant->tpot_ms * kNoticeablyFaster >= fastest_ms) continue;
    fastest_ms = entrant->tpot_ms;
    frontier.push_back(contender_of(*entrant));
  }
  return frontier;
}

void test_safety(Trials& trials, std::vector<Contender>& contenders) {
  for_each_index(contenders.size(), [&](std::size_t i) {
    const Scenario resolved = resolve(contenders[i].scenario);
    const SlowedDown slowed = slowed_down(resolved, trials.demand(), 1 + profile_error(resolved));
    const Trial trial = trials.test(slowed.scenario, trials.demand().peak * slowed.load_factor);
    // In a closed loop, slower GPUs also give less throughput.
    const double slowdown =
        trials.demand().kind == Demand::Kind::kClients ? 1 + profile_error(resolved) : 0;
    const auto falls_short = [&](const SloCheck& check) {
      return check.floor && check.value < check.limit * slowdown;
    };
    contenders[i].safe = trial.holds && std::ranges::none_of(trial.result.slo.checks, falls_short);
  });
}

void count_candidates(Hunts& hunts, Cheapest& found) {
  const double tco_usd = cost_to_beat(hunts);
  SearchTally& tally = found.tally;
  for (Hunt& hunt : hunts) {
    found.clusters_over_limits += hunt.market().lots_over_limits();
    tally.out_of_memory += hunt.market().misfits();
    tally.listed += hunt.market().misfits() + static_cast<int>(hunt.shortlist().entrants().size());
    for (const Entrant& entrant : hunt.shortlist().entrants()) {
      if (entrant.tried) {
        ++tally.simulated;
      } else if (!hunt.within_bounds(entrant)) {
        ++tally.ruled_out_by_bounds;
      } else {
        ++(entrant.tco_usd >= tco_usd ? tally.dearer : tally.passed_over);
      }
    }
  }
}

void list_by_node(Hunts& hunts, Cheapest& found) {
  for (Hunt& hunt : hunts) {
    if (hunt.best() != nullptr) found.by_node.push_back(contender_of(*hunt.best()));
  }
  std::ranges::stable_sort(found.by_node, {},
                           [](const Contender& each) { return each.cost.tco_usd; });
}

void report_winner(Trials& trials, Hunts& hunts, const Entrant& winner, Cheapest& found) {
  const Demand& demand = trials.demand();
  for_each_index(2, [&, scenario = named_scenario(winner)](std::size_t job) {
    if (job == 0) return explore_speed(trials, hunts, winner);
    found.best = assess(trials, scenario, demand.peak, true);
  });
  found.frontier = frontier_of(hunts, winner);
  list_by_node(hunts, found);
  test_safety(trials, found.by_node);
  test_safety(trials, found.frontier);
  if (!found.best) return;
  // The winner's margin is known better than one run tells.
  found.by_node[0].safe = found.frontier[0].safe = !found.best->thin_margin(demand);
  found.warnings = found.best->warnings;
  if (winner.lengthened)
    found.warnings.emplace_back(
        "The workload is too short to show the steady state, so the winner's scenario has no "
        "length, "
        "and runs until its figures settle.");
  found.launches = launch_commands(found.best->scenario, found.warnings);
}

// The leader is priced from one more run at the peak. Its highest load is not searched for.
void report_best_so_far(Hunts& hunts, Cheapest& found) {
  found = {.demand = found.demand, .slo = found.slo, .interrupted = true};
  found.warnings.emplace_back("The search was stopped early, so a cheaper plan may exist.");
  const Hunt* leader = leading(hunts);
  if (leader == nullptr) return;
  Trials trials(found.demand, {}, 1);
  found.best = assess_at_peak(trials, named_scenario(*leader->best()));
  list_by_node(hunts, found);
  std::ranges::copy(found.best->warnings, std::back_inserter(found.warnings));
  found.launches = launch_commands(found.best->scenario, found.warnings);
}

// Trials that gave up early understate their misses, so each node type's nearest is run to its end.
void report_nearest(Trials& trials, Hunts& hunts, const Scenario& scenario, Cheapest& found) {
  double least = INFINITY;
  std::string refusal;
  for (Hunt& hunt : hunts) {
    for (const Entrant& entrant : hunt.shortlist().entrants()) {
      if (refusal.empty()) refusal = entrant.refusal;
    }
    const Entrant* nearest = hunt.shortlist().nearest();
    if (nearest == nullptr) continue;
    const Scenario tried = nearest->scenario();
    Trial trial = trials.run(tried, trials.demand().peak);
    for (int i = 1; i < planning_of(tried).seeds && missed_checks(trial).empty(); ++i)
      trial = trials.run(reseeded(tried, i), trial.load);
    if (missed_checks(trial).empty()) trial.result = trials.run_as_written(tried);
    if (trial.pressure >= least) continue;
    least = trial.pressure;
    found.nearest = tried;
    found.missed = missed_checks(trial);
    found.warnings = trial.result.warnings;
  }
  if (found.nearest) return;
  if (!refusal.empty()) throw InputError(refusal);
  const bool limited = std::ranges::any_of(
      hunts, [](const Hunt& hunt) { return hunt.market().lots_over_limits() > 0; });
  scenario.fail(
      "planning",
      fmt::format(
          "no cluster of up to {} GPUs{} can hold {}; raise {}, or allow a smaller weight_dtype",
          planning_of(scenario).max_gpus, limited ? " within the budget and the power" : "",
          scenario.model.name, limited ? "those limits" : "max_gpus"));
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
  Cheapest found{survey_demand(scenario), scenario.slo};
  scenario.require(
      found.demand.stated(), "workload",
      "names no demand to plan for; add rate_per_s or concurrency, or give a trace with times");

  const std::vector<Scenario> offers = scenarios_on_offer(scenario);
  Trials trials(found.demand, progress,
                kUsualSimulationsForNode * static_cast<int>(offers.size() + 1));
  Hunts hunts;
  for (const Scenario& offer : offers) hunts.emplace_back(trials, offer);
  trials.stop_when(stopped);
  try {
    if (thoroughness == Thoroughness::kExhaustive) {
      on_each(hunts, [](Hunt& hunt) { hunt.exhaust(); });
    } else {
      search(hunts, planning_of(scenario).attempts);
    }
    if (const Hunt* leader = leading(hunts)) {
      report_winner(trials, hunts, *leader->best(), found);
    } else {
      report_nearest(trials, hunts, scenario, found);
    }
    for (std::size_t i = 0; i < hunts.size(); ++i) {
      if (hunts[i].best() == nullptr) found.nodes_without.push_back(offers[i].cluster.node.name);
    }
  } catch (const SearchStopped&) {
    report_best_so_far(hunts, found);
  }
  count_candidates(hunts, found);
  found.simulations = trials.simulations();
  return found;
}

void describe(Fields& fields, Contender& contender) {
  Scenario& scenario = contender.scenario;
  fields.text({"node", "The node type"}, scenario.cluster.node.name);
  fields.integer({"nodes", "How many"}, scenario.cluster.nodes);
  fields.text({"fabric", "Between them"}, scenario.cluster.fabric.name);
  fields.number({"capex_usd", "To buy them"}, contender.cost.capex_usd);
  fields.number({"usd_per_hour", "With every GPU busy"}, contender.cost.usd_per_hour);
  fields.number({"tokens_per_s_per_user", "1 / mean TPOT, at the peak"},
                contender.tokens_per_s_per_user);
  fields.flag({"safe", "It carries the peak even if slower by the profile's known error"},
              contender.safe);
  fields.object({"deployment", "As in a scenario"}, scenario.deployment);
  if (scenario.model.experts.count > 0)
    fields.object({"placement", "As in a scenario"}, scenario.placement);
}

void describe(Fields& fields, SearchTally& tally) {
  fields.integer({"listed", "Candidates; the other five add up to this"}, tally.listed);
  fields.integer({"out_of_memory", "That cannot hold the model and a request"},
                 tally.out_of_memory);
  fields.integer({"ruled_out_by_bounds", "That would fail even at a hopeful estimate"},
                 tally.ruled_out_by_bounds);
  fields.integer({"dearer", "That cost no less than the winner"}, tally.dearer);
  fields.integer({"passed_over", "Cheaper, but estimated to do less than those that failed"},
                 tally.passed_over);
  fields.integer({"simulated", "The rest"}, tally.simulated);
}

std::string cheapest_json(Cheapest cheapest) {
  Json document{{"format_version", kFormatVersion}, {"best", nullptr}};
  document.update(write_fields([&](Fields& fields) {
    fields.object({"best", "As a plan of compare; null if nothing meets the SLO"}, cheapest.best);
    fields.flag({"interrupted", "The search was stopped, and best is the best so far"},
                cheapest.interrupted);
    fields.object({"demand", "The workload's"}, cheapest.demand);
    fields.list({"launch", "The winner's commands, one for each pool"}, cheapest.launches);
    fields.list({"by_node", "The cheapest of each node type"}, cheapest.by_node);
    fields.texts({"nodes_without", "Node types on which nothing met the SLO"},
                 cheapest.nodes_without);
    fields.list({"frontier", "Each dearer and faster than the one before"}, cheapest.frontier);
    fields.object({"nearest", "The scenario that came nearest, if none meets the SLO"},
                  cheapest.nearest);
    fields.list({"missed", "What it missed"}, cheapest.missed);
    fields.object({"candidates", "What became of them"}, cheapest.tally);
    fields.integer({"clusters_over_limits", "Left out for the budget or the power"},
                   cheapest.clusters_over_limits);
    fields.integer({"simulations", "Runs that this took"}, cheapest.simulations);
    fields.texts({"warnings", "What to doubt"}, cheapest.warnings);
  }));
  return json_text(document);
}

}  // namespace moesim
