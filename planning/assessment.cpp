#include "planning/assessment.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "planning/assurance.hpp"
#include "planning/demand_cost.hpp"
#include "planning/highest_load.hpp"
#include "planning/search/space.hpp"

namespace moesim {
namespace {

using detail::service_of;

constexpr int kBilledPartsOfDay = 12;  // each is two hours: one of rising load, one of falling

double load_if_slower(Trials& trials, const Scenario& scenario, double load, double slowdown) {
  if (slowdown == 1) return load;
  const SlowedDown slowed = slowed_down(scenario, trials.demand(), slowdown);
  return find_edge(trials, slowed.scenario, load / slowdown, kRoughLoads, kRoughLoads).load() /
         slowed.load_factor;
}

// Finds the highest load again with the other seeds, and with GPUs slower and faster by the
// profile's error, which gives the plan's intervals. Returns the edge of the median seed.
LoadEdge measure_loads(Trials& trials, const Scenario& resolved, LoadEdge first, Assessment& plan) {
  const double load = first.load();
  std::vector<LoadEdge> edges(planning_of(resolved).seeds);
  std::array<double, 2> erred{};
  const double resolution = resolved.deployment.rough ? kRoughLoads : kFineLoads;
  for_each_index(edges.size() + 1, [&](std::size_t job) {
    if (job == 1 && resolved.deployment.rough) return;
    if (job < 2) {
      const double error = 1 + plan.profile_error;
      erred[job] = load_if_slower(trials, resolved, load, job == 0 ? error : 1 / error);
    } else {
      edges[job - 1] = find_edge(trials, reseeded(resolved, static_cast<int>(job) - 1), load,
                                 resolution, resolution);
    }
  });
  // In a rough assessment, faster GPUs are taken to gain the factor that slower ones lose.
  if (resolved.deployment.rough)
    erred[1] = load * (erred[0] > 0 ? load / erred[0] : 1 + plan.profile_error);
  edges[0] = std::move(first);
  std::ranges::stable_sort(edges, {}, &LoadEdge::load);
  LoadEdge& median = edges[(edges.size() - 1) / 2];
  const Bracket seeds{median.load(), edges.front().load(), edges.back().load()};
  plan.seed_loads = seeds;
  plan.max_load = {seeds.value, seeds.low * std::min(1.0, erred[0] / load),
                   seeds.high * std::max(1.0, erred[1] / load)};
  return std::move(median);
}

void price_highest_load(const Scenario& resolved, const Trial& trial, Assessment& plan) {
  const Purchase busy = plan.purchase.at(busy_share_of(plan.purchase, trial.result));
  plan.cost = busy.cost(plan.meets_slo ? plan.service.tokens.output_per_s : 0);
  plan.fabric_gb_per_s_per_million_usd =
      plan.cost.tco_usd > 0 ? busy.fabric_gb_per_s() / (plan.cost.tco_usd / 1e6) : 0;
  if (!plan.meets_slo) return;
  const double each = plan.cost.usd_per_million_output_tokens;
  const Bracket& load = plan.max_load;
  plan.usd_per_million_output_tokens = {each, each * load.value / load.high,
                                        load.low > 0 ? each * load.value / load.low : INFINITY};
  plan.break_even = break_even(busy, planning_of(resolved), plan.service.tokens);
}

Warnings warnings_about(const Assessment& plan, const Trial& trial, const LoadEdge& edge) {
  Warnings warnings = trial.result.warnings;
  int used = 0;
  for (const ReplicaResult& replica : trial.result.replicas) used += replica.gpus;
  if (used < plan.purchase.gpus()) {
    warnings.push_back(fmt::format(
        "The layout uses {} of the {} GPUs that are paid for{}.", used, plan.purchase.gpus(),
        plan.layout_searched
            ? ""
            : "; raise deployment.replicas, or remove the layout to have it searched"));
  }
  if (plan.at_demand && !plan.at_demand->grown && plan.broken_limits.empty() &&
      std::ranges::any_of(plan.at_demand->peak.missed, &SloCheck::floor)) {
    warnings.emplace_back(
        "The demand asks for less than slo.output_tokens_per_s, which is checked at the highest "
        "load instead.");
  }
  if (plan.at_demand && plan.at_demand->grown && !plan.at_demand->grown->simulated)
    warnings.emplace_back(
        "The size that would carry the peak was scaled in proportion, and no simulation confirms "
        "it.");
  if (!trial.steady) {
    warnings.push_back(
        fmt::format("The trials ended before {} had settled, which may flatter the highest load{}.",
                    trial.result.lasting().slowest,
                    plan.scenario.workload.trace.empty() ? "" : "; give a longer trace"));
  }
  if (edge.within && !edge.beyond)
    warnings.emplace_back(
        "No load that could be tried missed the SLO, so the highest load is a lower bound.");
  return warnings;
}

Assessment unassessed(const Scenario& scenario, const Scenario& resolved, bool layout_searched) {
  Assessment plan{.name = resolved.name,
                  .scenario = resolved,
                  .layout_searched = layout_searched,
                  .purchase = purchase_of(resolved),
                  .profile_error = profile_error(resolved),
                  .launch = check_launch(resolved)};
  // A built-in profile is not written out: whoever loads the scenario looks it up again.
  const auto given = detail::pools_of(scenario.deployment);
  const auto shown = detail::pools_of(plan.scenario.deployment);
  for (std::size_t i = 0; i < given.size(); ++i) shown[i].pool->profile = given[i].pool->profile;
  return plan;
}

}  // namespace

int copies_needed(const Demand& demand, double max_load) {
  constexpr double kMostCopies = 1e6;
  return static_cast<int>(std::clamp(std::ceil(demand.peak / max_load), 1.0, kMostCopies));
}

double copies_paid_for(const Scenario& scenario, const Demand& demand, double max_load) {
  const bool releases = scenario.planning && scenario.planning->release_idle_nodes &&
                        scenario.cost.rent_usd_per_gpu_hour;
  if (!releases || !demand.stated()) return copies_needed(demand, max_load);
  // Rent is saved only by releasing whole nodes and whole replicas. A deployment with a prefill
  // pool is released as one unit.
  const Pool& pool = scenario.deployment.pool;
  const double units =
      detail::hands_on_kv(scenario.deployment)
          ? 1
          : std::min(pool.replicas, ceil_div(pool.gpus(), scenario.cluster.node.gpus));
  double paid = 0;
  for (const double load : demand.day(kBilledPartsOfDay))
    paid += std::max(1.0, std::ceil(units * load / max_load));
  return paid / units / kBilledPartsOfDay;
}

Assessment assess_at_peak(Trials& trials, const Scenario& scenario) {
  const Scenario resolved = resolve(scenario);
  Assessment plan = unassessed(scenario, resolved, true);
  const double peak = trials.demand().peak;
  const Trial trial = trials.test(resolved, peak);
  plan.meets_slo = true;
  plan.max_load = plan.seed_loads = {peak, peak, peak};
  plan.service = service_of(trials.demand(), trial);
  plan.bottleneck = find_bottleneck(trial);
  price_highest_load(resolved, trial, plan);
  detail::price_demand(trials, {peak, &scenario, 0.5, 0.5}, plan);
  plan.warnings = trial.result.warnings;
  return plan;
}

Assessment assess(Trials& trials, const Scenario& scenario, double guess, bool layout_searched) {
  return detail::assess_plan(trials, scenario, {guess, layout_searched ? &scenario : nullptr});
}

Assessment detail::assess_plan(Trials& trials, const Scenario& scenario, const Known& known) {
  const Demand& demand = trials.demand();
  Scenario resolved = resolve(scenario);
  Assessment plan = unassessed(scenario, resolved, known.searched_from != nullptr);
  // Whether it carries the peak is known, so its highest load decides nothing.
  if (known.chance) resolved = roughly(std::move(resolved));
  LoadEdge edge = find_edge(trials, resolved, known.near_load, known.chance ? kRoughLoads : 1.08,
                            known.chance ? kRoughLoads : kFineLoads);
  if (edge.within) edge = measure_loads(trials, resolved, std::move(edge), plan);
  // A failed trial may have given up early, so it is run again to its end.
  std::optional<Trial> beyond;
  if (edge.beyond) {
    const auto index = static_cast<int>(edge.beyond->result.scenario.seed - resolved.seed);
    const Result& failed = edge.beyond->result;
    beyond = failed.interrupted || (!edge.within && !failed.steady_state.reached)
                 ? trials.run(reseeded(resolved, index), edge.beyond->load)
                 : edge.beyond;
  }
  const std::optional<Trial>& shown = edge.within ? edge.within : beyond;
  ensure(shown.has_value(), "a search tried no load");

  plan.meets_slo = shown->holds && shown->result.slo.met;
  plan.service = service_of(demand, *shown);
  if (!edge.within)
    std::erase_if(plan.service.missed,
                  [](const SloCheck& check) { return !tightens_with_load(check); });
  plan.bottleneck = find_bottleneck(beyond ? *beyond : *shown);
  if (!plan.meets_slo) plan.max_load = plan.seed_loads = {};
  price_highest_load(resolved, *shown, plan);
  if (plan.meets_slo && demand.stated()) price_demand(trials, known, plan);
  plan.broken_limits = broken_limits(planning_of(resolved), plan.deciding_cost());
  if (plan.at_demand)
    std::ranges::copy(plan.at_demand->shortfalls, std::back_inserter(plan.broken_limits));
  plan.warnings = warnings_about(plan, *shown, edge);
  return plan;
}

}  // namespace moesim
