#include "planning/money.hpp"

#include <algorithm>

#include "models/sizes.hpp"
#include "sim/scenario/layout.hpp"

namespace moesim {
namespace {

// Stands for a break-even that no utilisation reaches.
constexpr double kNever = 1000;

// The utilisation u at which two hourly costs are equal: fixed + u x running = u x rival.
double meeting_point(double fixed, double running, double rival) {
  return rival > running ? std::min(kNever, fixed / (rival - running)) : kNever;
}

}  // namespace

int Purchase::gpus() const {
  int count = 0;
  for (const HardwareUse& use : hardware) count += use.gpus;
  return count;
}

int Purchase::nodes() const {
  int count = 0;
  for (const HardwareUse& use : hardware) count += use.cluster.nodes;
  return count;
}

Purchase Purchase::at(double busy_share) const {
  Purchase changed = *this;
  for (HardwareUse& use : changed.hardware) use.busy_share = busy_share;
  return changed;
}

Cost Purchase::cost(double output_tokens_per_s, double copies) const {
  Cost cost = estimate_cost(settings, hardware, weights, output_tokens_per_s);
  CostItems& items = cost.items_usd;
  for (double* amount :
       {&cost.capex_usd, &cost.tco_usd, &cost.usd_per_hour, &cost.usd_per_million_output_tokens,
        &cost.power_kw, &cost.rated_kw, &items.servers, &items.nics, &items.switches, &items.cables,
        &items.storage, &items.electricity, &items.colocation, &items.operations, &items.rent,
        &items.kv_storage}) {
    *amount *= copies;
  }
  return cost;
}

double Purchase::fabric_gb_per_s() const {
  double rate = 0;
  for (const HardwareUse& use : hardware) {
    const Cluster& cluster = use.cluster;
    rate += cluster.fabric.bandwidth() * (cluster.nodes * cluster.node.nic_count()) / gb_per_s(1);
  }
  return nodes() > 1 ? rate : 0;
}

Purchase purchase_of(const Scenario& scenario) {
  // The cluster is bought whole, and a pool's own nodes as it needs them.
  const Cluster cluster = scenario.measured_cluster(scenario.deployment.pool);
  std::vector<Cluster> parts{cluster};
  const auto has_own_nodes = [](const auto& each) { return each.pool->node.has_value(); };
  if (std::ranges::any_of(detail::pools_of(scenario.deployment), has_own_nodes)) {
    parts = site_replicas(scenario).parts;
    parts[0] = cluster;
  }
  Purchase purchase{scenario.cost, {}, weight_bytes(served_model(scenario))};
  for (const Cluster& part : parts) purchase.hardware.push_back({part, part.gpus(), 1});
  return purchase;
}

double busy_share_of(const Purchase& purchase, const Result& result) {
  double busy = 0;
  for (const ReplicaResult& replica : result.replicas) busy += replica.power_share * replica.gpus;
  return busy / purchase.gpus();
}

std::vector<SloCheck> broken_limits(const PlanningSettings& planning, const Cost& cost) {
  std::vector<SloCheck> broken;
  const auto check = [&](const char* key, std::optional<double> limit, double value) {
    if (limit && value > *limit) broken.push_back({key, *limit, value});
  };
  check("max_capex_usd", planning.max_capex_usd, cost.capex_usd);
  check("max_tco_usd", planning.max_tco_usd, cost.tco_usd);
  if (cost.items_usd.rent == 0) check("max_power_kw", planning.max_power_kw, cost.rated_kw);
  return broken;
}

std::optional<double> api_usd_per_hour(const PlanningSettings& planning, TokenRates rates) {
  const std::optional<double>& input = planning.api_usd_per_million_input_tokens;
  const std::optional<double>& output = planning.api_usd_per_million_output_tokens;
  if (!input && !output) return {};
  const double cached = planning.api_usd_per_million_cached_tokens.value_or(input.value_or(0));
  return ((rates.input_per_s - rates.cached_per_s) * input.value_or(0) +
          rates.cached_per_s * cached + rates.output_per_s * output.value_or(0)) *
         3600 / 1e6;
}

BreakEven break_even(const Purchase& purchase, const PlanningSettings& planning, TokenRates rates) {
  Purchase owned = purchase;
  owned.settings.rent_usd_per_gpu_hour.reset();
  const double busy = owned.cost().usd_per_hour;
  const double idle = owned.at(0).cost().usd_per_hour;

  BreakEven even{busy / purchase.gpus(), purchase.rented() ? purchase.settings.rent_usd_per_gpu_hour
                                                           : planning.rent_usd_per_gpu_hour};
  const double rent = even.rent_usd_per_gpu_hour.value_or(0) * purchase.gpus();
  if (even.rent_usd_per_gpu_hour)
    even.owning_beats_renting = meeting_point(idle, busy - idle, rent);
  if (const std::optional<double> api = api_usd_per_hour(planning, rates)) {
    even.owning_beats_api = meeting_point(idle, busy - idle, *api);
    if (even.rent_usd_per_gpu_hour) even.renting_beats_api = meeting_point(rent, 0, *api);
  }
  return even;
}

void describe(Fields& fields, BreakEven& even) {
  fields.number(
      {"owned_usd_per_gpu_hour", "The rent at which renting all day costs the same as owning"},
      even.owned_usd_per_gpu_hour);
  fields.number({"rent_usd_per_gpu_hour", "The rent that is weighed"}, even.rent_usd_per_gpu_hour);
  fields.number({"owning_beats_renting",
                 "From this utilisation on, against renting by the hour; over 1: never"},
                even.owning_beats_renting);
  fields.number({"owning_beats_api", "The same, against the API"}, even.owning_beats_api);
  fields.number({"renting_beats_api", "The same, for renting all day against the API"},
                even.renting_beats_api);
}

}  // namespace moesim
