#include "planning/cheapest.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "planning/compare.hpp"
#include "planning/search/layout_search.hpp"

namespace moesim {
namespace {

constexpr int kUsualSimulationsForNode = 50;
constexpr double kFrontierReach = 4;  // the frontier ends at this multiple of the winner's cost
constexpr double kNoticeablyFaster = 1.03;

using detail::CandidateRecord;
using detail::LayoutSearch;
using Searches = std::deque<LayoutSearch>;  // one for each node type

void on_each(Searches& searches, const std::function<void(LayoutSearch&)>& work) {
  for_each_index(searches.size(), [&](std::size_t i) { work(searches[i]); });
}

// The search with the cheapest best. Null if nothing meets the SLO.
LayoutSearch* leading(Searches& searches) {
  LayoutSearch* leader = nullptr;
  for (LayoutSearch& search : searches) {
    if (search.best() != nullptr &&
        (leader == nullptr || search.best()->tco_usd < leader->best()->tco_usd))
      leader = &search;
  }
  return leader;
}

double cost_to_beat(Searches& searches) {
  const LayoutSearch* leader = leading(searches);
  return leader != nullptr ? leader->best()->tco_usd : INFINITY;
}

// Each node type gets a short search of its own, and then a longer one below the cheapest of all.
void search_pruned(Searches& searches, int attempts) {
  on_each(searches, [&](LayoutSearch& search) {
    search.scale_up();
    search.try_cheaper(INFINITY, attempts / 4);
  });
  const double tco_usd = cost_to_beat(searches);
  if (std::isfinite(tco_usd)) {
    on_each(searches,
            [&](LayoutSearch& search) { search.try_cheaper(tco_usd, attempts - attempts / 4); });
  } else {
    on_each(searches, [](LayoutSearch& search) { search.try_nearest(); });
    on_each(searches,
            [&](LayoutSearch& search) { search.try_cheaper(INFINITY, attempts - attempts / 4); });
  }
  if (LayoutSearch* leader = leading(searches)) leader->refine(attempts / 2);
}

Scenario named_scenario(const CandidateRecord& record) {
  Scenario scenario = record.scenario();
  scenario.name = fmt::format("{} x {}", scenario.cluster.nodes, scenario.cluster.node.name);
  return scenario;
}

Contender contender_of(const CandidateRecord& record) {
  Scenario scenario = named_scenario(record);
  const Cost cost = purchase_of(scenario).cost();
  return {std::move(scenario), cost, record.tpot_ms > 0 ? 1e3 / record.tpot_ms : 0};
}

// Simulates dearer candidates that promise a lower TPOT, for the frontier of cost against speed.
void explore_speed(Trials& trials, Searches& searches, const CandidateRecord& winner) {
  on_each(searches, [&](LayoutSearch& search) {
    std::vector<CandidateRecord*> chosen;
    double fastest_ms = winner.tpot_ms;
    for (const auto& [record, tpot_ms] :
         search.fastest_up_to(winner.tco_usd * kFrontierReach, winner.requests_per_s)) {
      if (tpot_ms * kNoticeablyFaster > fastest_ms) continue;
      fastest_ms = tpot_ms;
      chosen.push_back(record);
    }
    search.queue().try_all(trials, trials.demand().peak, chosen);
  });
}

std::vector<Contender> frontier_of(Searches& searches, const CandidateRecord& winner) {
  std::vector<const CandidateRecord*> passed;
  for (LayoutSearch& search : searches) {
    for (const CandidateRecord& record : search.queue().records()) {
      if (record.meets && record.tco_usd >= winner.tco_usd) passed.push_back(&record);
    }
  }
  std::ranges::stable_sort(passed, {}, [](const CandidateRecord* each) {
    return std::pair{each->tco_usd, each->tpot_ms};
  });
  std::vector<Contender> frontier{contender_of(winner)};
  double fastest_ms = winner.tpot_ms;
  for (const CandidateRecord* record : passed) {
    if (record->tpot_ms * kNoticeablyFaster >= fastest_ms) continue;
    fastest_ms = record->tpot_ms;
    frontier.push_back(contender_of(*record));
  }
  return frontier;
}

// Sets `safe`: whether each still carries the peak with GPUs at the slow end of their interval.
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

void count_candidates(Searches& searches, Cheapest& found) {
  const double tco_usd = cost_to_beat(searches);
  SearchTally& tally = found.tally;
  for (LayoutSearch& search : searches) {
    found.clusters_over_limits += search.clusters().over_limits();
    tally.out_of_memory += search.clusters().misfits();
    tally.unlaunchable += search.clusters().unlaunchable();
    tally.listed += search.clusters().misfits() + search.clusters().unlaunchable() +
                    static_cast<int>(search.queue().records().size());
    for (const CandidateRecord& record : search.queue().records()) {
      if (record.tried) {
        ++tally.simulated;
      } else if (!search.within_bounds(record)) {
        ++tally.ruled_out_by_bounds;
      } else {
        ++(record.tco_usd >= tco_usd ? tally.dearer : tally.passed_over);
      }
    }
  }
}

void list_by_node(Searches& searches, Cheapest& found) {
  for (LayoutSearch& search : searches) {
    if (search.best() != nullptr) found.by_node.push_back(contender_of(*search.best()));
  }
  std::ranges::stable_sort(found.by_node, {},
                           [](const Contender& each) { return each.cost.tco_usd; });
}

void report_winner(Trials& trials, Searches& searches, const CandidateRecord& winner,
                   Cheapest& found) {
  const Demand& demand = trials.demand();
  for_each_index(2, [&, scenario = named_scenario(winner)](std::size_t job) {
    if (job == 0) return explore_speed(trials, searches, winner);
    found.best = assess(trials, scenario, demand.peak, true);
  });
  found.frontier = frontier_of(searches, winner);
  list_by_node(searches, found);
  test_safety(trials, found.by_node);
  test_safety(trials, found.frontier);
  if (!found.best) return;
  // The winner's assessment has an interval for its highest load, which says more than one trial.
  found.by_node[0].safe = found.frontier[0].safe = !found.best->thin_margin(demand);
  found.warnings = found.best->warnings;
  if (winner.lengthened)
    found.warnings.emplace_back(
        "The workload is too short to show the steady state, so the winner's scenario has no "
        "length, and runs until its figures settle.");
  found.launches = launch_commands(found.best->scenario, found.warnings);
}

// The leader is priced from one more run at the peak. Its highest load is not searched for.
void report_best_so_far(Searches& searches, Cheapest& found) {
  found = {.demand = found.demand, .slo = found.slo, .interrupted = true};
  found.warnings.emplace_back("The search was stopped early, so a cheaper plan may exist.");
  const LayoutSearch* leader = leading(searches);
  if (leader == nullptr) return;
  Trials trials(found.demand, {}, 1);
  found.best = assess_at_peak(trials, named_scenario(*leader->best()));
  list_by_node(searches, found);
  std::ranges::copy(found.best->warnings, std::back_inserter(found.warnings));
  found.launches = launch_commands(found.best->scenario, found.warnings);
}

// Trials that gave up early understate their misses, so each node type's nearest is run to its end.
void report_nearest(Trials& trials, Searches& searches, const Scenario& scenario, Cheapest& found) {
  double least = INFINITY;
  std::string refusal;
  for (LayoutSearch& search : searches) {
    for (const CandidateRecord& record : search.queue().records()) {
      if (refusal.empty()) refusal = record.refusal;
    }
    const CandidateRecord* nearest = search.queue().nearest();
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
  for (LayoutSearch& search : searches) {
    scenario.require(search.clusters().refusal().empty() || !search.queue().records().empty(),
                     "deployment",
                     "no layout that fits would start. For one, " + search.clusters().refusal());
  }
  const bool limited = std::ranges::any_of(
      searches, [](const LayoutSearch& search) { return search.clusters().over_limits() > 0; });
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
  Searches searches;
  for (const Scenario& offer : offers) searches.emplace_back(trials, offer);
  trials.stop_when(stopped);
  try {
    if (thoroughness == Thoroughness::kExhaustive) {
      on_each(searches, [](LayoutSearch& search) { search.try_everything(); });
    } else {
      search_pruned(searches, planning_of(scenario).attempts);
    }
    if (const LayoutSearch* leader = leading(searches)) {
      report_winner(trials, searches, *leader->best(), found);
    } else {
      report_nearest(trials, searches, scenario, found);
    }
    for (std::size_t i = 0; i < searches.size(); ++i) {
      if (searches[i].best() == nullptr) found.nodes_without.push_back(offers[i].cluster.node.name);
    }
  } catch (const SearchStopped&) {
    report_best_so_far(searches, found);
  }
  count_candidates(searches, found);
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
  fields.flag({"safe", "It carries the peak even at the slow end of its steps' 80% interval"},
              contender.safe);
  fields.object({"deployment", "As in a scenario"}, scenario.deployment);
  if (scenario.model.experts.count > 0)
    fields.object({"placement", "As in a scenario"}, scenario.placement);
}

void describe(Fields& fields, SearchTally& tally) {
  fields.integer({"listed", "Candidates; the other six add up to this"}, tally.listed);
  fields.integer({"out_of_memory", "That cannot hold the model and a request"},
                 tally.out_of_memory);
  fields.integer({"unlaunchable", "That the engine would not start"}, tally.unlaunchable);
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
