#include "planning/demand_cost.hpp"

#include <algorithm>
#include <cmath>

#include "planning/assurance.hpp"
#include "planning/fleet.hpp"
#include "planning/growth.hpp"
#include "planning/search/space.hpp"
#include "sim/evidence/uncertainty.hpp"

namespace moesim::detail {
namespace {

constexpr int kSimulatedPartsOfDay = 4;

TokenRates rates_of(const Demand& demand, const Trial& trial) {
  if (demand.kind == Demand::Kind::kClients || !trial.holds) {
    const Throughput& served = trial.result.throughput;
    return {served.input_tokens_per_s, served.output_tokens_per_s,
            served.input_tokens_per_s * demand.repeated_share};
  }
  // Worked out from the offered load, as a run's measured throughput varies with the seed.
  const RequestCounts& requests = trial.result.requests;
  const double served = trial.load * demand.turns * static_cast<double>(requests.completed) /
                        static_cast<double>(requests.completed + requests.rejected);
  const bool replies = trial.result.scenario.deployment.phase != Phase::kPrefill;
  const double input = served * demand.input_tokens.mean;
  return {input, served * (replies ? demand.output_tokens.mean : 1), input * demand.repeated_share};
}

// In an open loop the demand sets the throughput, so a floor on it says nothing about a plan.
void check_floors(const Demand& demand, const Result& peak, double error, DemandCost& priced) {
  for (const SloCheck& check : peak.slo.checks) {
    if (tightens_with_load(check) || (check.floor && demand.kind != Demand::Kind::kClients))
      continue;
    if (!check.met) priced.shortfalls.push_back(check);
    if (check.floor && check.value < check.limit * (1 + error)) priced.near_floor = true;
  }
}

// Means over the daily cycle.
struct Day {
  double busy_share = 0;
  double hit_rate = 0;
  TokenRates rates;
  std::optional<Trial> peak;  // if the load is steady, and so was simulated there
};

// A grown plan's replicas each do what the plan's own do at their share of the load.
Day simulate_day(Trials& trials, const Assessment& plan, double scale) {
  const Demand& demand = trials.demand();
  const std::vector<double> loads =
      demand.day(demand.peak > demand.mean ? kSimulatedPartsOfDay : 1);
  std::vector<Trial> runs(loads.size());
  for_each_index(loads.size(), [&](std::size_t i) {
    runs[i] =
        trials.run(loads[i] == demand.peak && scale == 1 ? plan.scenario : roughly(plan.scenario),
                   loads[i] / scale);
  });
  Day day;
  const double share = 1 / static_cast<double>(runs.size());
  for (const Trial& run : runs) {
    const TokenRates rates = rates_of(demand, run);
    day.busy_share += share * busy_share_of(plan.purchase, run.result);
    day.hit_rate += share * run.result.prefix_hit_rate;
    for (const auto rate :
         {&TokenRates::input_per_s, &TokenRates::output_per_s, &TokenRates::cached_per_s})
      day.rates.*rate += share * scale * rates.*rate;
  }
  if (runs.back().load == demand.peak) day.peak = std::move(runs.back());
  return day;
}

// Between the highest load as simulated and the bottom of its interval, as the chance asks.
double dependable_load(const Assessment& plan, double chance, double peak) {
  const Bracket& load = plan.max_load;
  if (chance == 0) return load.value;
  const double share = std::max(0.0, deviations_for(chance) / kEightyPercent);
  return std::max(load_to_stand(plan.scenario, peak),
                  load.value * std::pow(load.low / load.value, share));
}

}  // namespace

Service service_of(const Demand& demand, const Trial& trial) {
  const Result& result = trial.result;
  return {trial.load,          rates_of(demand, trial), result.latency_ms, result.routing.drop_rate,
          result.request_time, missed_checks(trial)};
}

double load_to_stand(const Scenario& resolved, double peak) {
  double load = peak;
  for (const auto& listed : pools_of(resolved.deployment)) {
    const Pool& pool = *listed.pool;
    const int serving =
        pool.replicas - spare_replicas(resolved, pool.replica_gpus(), resolved.node_of(pool));
    load = std::max(load, peak * pool.replicas / std::max(1, serving));
  }
  return load;
}

void price_years(const Assessment& plan, double load, const Demand& demand, DemandCost& priced) {
  const PlanningSettings planning = planning_of(plan.scenario);
  priced.cash_flow = Scalable{plan, plan.purchase, load}.cash_flow_for(demand);
  if (priced.api_usd_per_hour)
    priced.from_api =
        cash_flow_of_usage(*priced.api_usd_per_hour, plan.purchase.settings, planning);
  // A quote is for one type of GPU.
  if (plan.purchase.rented() || !planning.rent_usd_per_gpu_hour ||
      plan.purchase.hardware.size() > 1)
    return;
  Purchase rented = plan.purchase;
  rented.settings.rent_usd_per_gpu_hour = planning.rent_usd_per_gpu_hour;
  priced.if_rented = Scalable{plan, rented, load}.cash_flow_for(demand);
}

void price_demand(Trials& trials, const Known& known, Assessment& plan) {
  const Demand& demand = trials.demand();
  const double load = dependable_load(plan, known.confidence, demand.peak);
  DemandCost& priced = plan.at_demand.emplace(DemandCost{copies_needed(demand, load)});
  priced.dependable_load = load;
  if (!carries_as_it_stands(plan.scenario, load, demand.peak))
    priced.grown = grow(trials, plan, known.searched_from);
  const double scale = priced.grown ? priced.grown->load / plan.max_load.value : 1;
  priced.utilisation = demand.mean / (scale * plan.max_load.value);

  Day day;
  priced.chance = known.chance;
  for_each_index(2, [&](std::size_t job) {
    if (job == 0) {
      day = simulate_day(trials, plan, scale);
    } else if (!priced.chance && (!priced.grown || priced.grown->simulated)) {
      priced.chance =
          chance_at_peak(trials, priced.grown ? priced.grown->scenario : plan.scenario, 0);
    }
  });
  const Trial peak = day.peak ? *day.peak : trials.run(plan.scenario, demand.peak);
  priced.peak = service_of(demand, peak);
  if (!priced.grown) check_floors(demand, peak.result, plan.profile_error, priced);

  plan.purchase = plan.purchase.at(day.busy_share);
  priced.cost = Scalable{plan, plan.purchase, load}.fleet_for(demand, day.rates.output_per_s).cost;
  priced.api_usd_per_hour = api_usd_per_hour(planning_of(plan.scenario), day.rates);
  priced.token_costs = token_costs(resolve(plan.scenario), demand,
                                   plan.service.tokens.input_per_s / demand.input_tokens.mean,
                                   day.hit_rate, day.rates, priced.cost.usd_per_hour);
  price_years(plan, load, demand, priced);
}

}  // namespace moesim::detail
