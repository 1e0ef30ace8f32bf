#include "planning/compare.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "models/routing/popularity.hpp"
#include "planning/highest_load.hpp"
#include "planning/search/best_layout.hpp"
#include "planning/search/space.hpp"
#include "sim/scenario/consistency.hpp"

namespace moesim {
namespace {

constexpr int kUsualSimulationsForPlan = 90;
constexpr std::array kSkewFactors{0.5, 2.0};

void name_plans(std::vector<Scenario>& scenarios) {
  std::vector<std::string> names;
  for (Scenario& scenario : scenarios) {
    if (scenario.name.empty()) scenario.name = scenario.source.stem().string();
    if (scenario.name.empty()) scenario.name = "plan";
    const std::string given = scenario.name;
    for (int n = 2; std::ranges::count(names, scenario.name) > 0; ++n)
      scenario.name = fmt::format("{} ({})", given, n);
    names.push_back(scenario.name);
  }
}

void share_traffic(std::vector<Scenario>& scenarios, Warnings& warnings) {
  const Scenario& first = scenarios[0];
  for (Scenario& scenario : scenarios) {
    if (scenario.seed != first.seed ||
        to_json_text(scenario.workload) != to_json_text(first.workload)) {
      warnings.push_back(
          fmt::format("\"{}\" is given the workload and seed of \"{}\" in place of its own, so "
                      "that the plans see the same traffic.",
                      scenario.name, first.name));
      scenario.seed = first.seed;
      scenario.workload = first.workload;
    }
    if (scenario.slo.limits != first.slo.limits) {
      warnings.push_back(
          fmt::format("\"{}\" is held to another SLO than \"{}\".", scenario.name, first.name));
    }
  }
  const auto finance = [](const Scenario& of) {
    const PlanningSettings planning = planning_of(of);
    return std::pair{planning.discount_rate, planning.demand_growth_per_year};
  };
  for (Scenario& scenario : scenarios) {
    if (finance(scenario) == finance(first)) continue;
    warnings.push_back(fmt::format(
        "\"{}\" is given the discount rate and demand growth of \"{}\" in place of its own.",
        scenario.name, first.name));
    PlanningSettings& planning =
        scenario.planning ? *scenario.planning : scenario.planning.emplace();
    std::tie(planning.discount_rate, planning.demand_growth_per_year) = finance(first);
  }
  if (first.slo.limits.empty())
    warnings.emplace_back(
        "No SLO is set, so the highest load is the one at which the queue starts to grow.");
}

// Where one plan rents a GPU type, its rent is the break-even price for plans that own that type.
void share_quotes(std::vector<Scenario>& scenarios) {
  for (Scenario& scenario : scenarios) {
    if (scenario.cost.rent_usd_per_gpu_hour) continue;
    for (const Scenario& other : scenarios) {
      if (!other.cost.rent_usd_per_gpu_hour ||
          other.cluster.node.gpu.name != scenario.cluster.node.gpu.name)
        continue;
      PlanningSettings& planning =
          scenario.planning ? *scenario.planning : scenario.planning.emplace();
      if (!planning.rent_usd_per_gpu_hour)
        planning.rent_usd_per_gpu_hour = other.cost.rent_usd_per_gpu_hour;
    }
  }
}

Assessment lay_out_and_assess(Trials& trials, const Scenario& scenario) {
  const bool open = scenario.deployment.pool.layout_is_open() && !scenario.deployment.prefill;
  try {
    const FoundLayout found = open ? best_layout(trials, scenario) : FoundLayout{scenario};
    const double near_load = found.load > 0 ? found.load : std::max(trials.demand().peak, 1e-2);
    return detail::assess_plan(trials, found.scenario, {near_load, open ? &scenario : nullptr});
  } catch (const InputError& error) {
    return {.name = scenario.name, .scenario = scenario, .problem = error.what()};
  }
}

// Only synthetic routing has a skew that can be varied.
bool has_skew(const Assessment& plan) {
  const RoutingSettings& routing = plan.scenario.routing;
  return plan.meets_slo && routing.source == RoutingSource::kSynthetic && routing.load_cv > 0;
}

double load_if_skewed(Trials& trials, const Assessment& plan, double factor) {
  if (!has_skew(plan)) return plan.max_load.value;
  Scenario scenario = plan.scenario;
  const Experts& experts = scenario.model.experts;
  const double greatest = greatest_load_cv(experts.count, experts.top_k);
  scenario.routing.load_cv = std::min(scenario.routing.load_cv.value_or(0) * factor, greatest);
  return find_edge(trials, scenario, plan.max_load.value, kRoughLoads, kRoughLoads).load();
}

std::vector<SkewedLoads> skewed_loads(Trials& trials, const std::vector<Assessment>& plans) {
  if (std::ranges::count(plans, true, &Assessment::meets_slo) < 2 ||
      std::ranges::none_of(plans, has_skew))
    return {};
  std::vector<SkewedLoads> skews;
  skews.reserve(kSkewFactors.size());
  for (const double factor : kSkewFactors)
    skews.push_back({factor, std::vector<double>(plans.size())});
  for_each_index(skews.size() * plans.size(), [&](std::size_t job) {
    SkewedLoads& skew = skews[job / plans.size()];
    skew.loads[job % plans.size()] = load_if_skewed(trials, plans[job % plans.size()], skew.factor);
  });
  return skews;
}

// A warning that several plans share is given once, with their names unless all have it.
void gather_warnings(Comparison& comparison) {
  for (const Assessment& plan : comparison.plans) {
    for (const std::string& warning : plan.warnings) {
      std::vector<std::string> names;
      for (const Assessment& other : comparison.plans) {
        if (std::ranges::count(other.warnings, warning) > 0) names.push_back(other.name);
      }
      warn_once(comparison.warnings, names.size() == comparison.plans.size()
                                         ? warning
                                         : fmt::format("{}: {}", fmt::join(names, ", "), warning));
    }
  }
}

}  // namespace

void check_apart_from_layout(const Scenario& scenario) {
  constexpr std::string_view kFixedFleets =
      "is for moesim run and sweep, as searches size a fleet for its peak; remove it, and give "
      "plan the hourly prices in planning.burst";
  for (const auto& each : detail::pools_of(scenario.deployment))
    scenario.require(!each.pool->autoscaling, std::string(each.key) + ".autoscaling", kFixedFleets);
  scenario.require(!scenario.cost.mix, "cost.mix", kFixedFleets);
  check_against_model(scenario);
  if (scenario.model.moe_layers() == 0) return;
  Warnings repeated_later;
  load_popularity(scenario.routing, scenario.model, scenario.workload.domain_names(),
                  Seed(scenario.seed), repeated_later);
}

Comparison compare_plans(std::vector<Scenario> scenarios, const Progress& progress) {
  ensure(!scenarios.empty(), "there is nothing to compare");
  Comparison comparison;
  name_plans(scenarios);
  share_traffic(scenarios, comparison.warnings);
  share_quotes(scenarios);
  for (const Scenario& scenario : scenarios) check_apart_from_layout(scenario);
  // The survey's uncached prompt lengths must be lower bounds for every plan, so it uses a prefix
  // cache if any plan has one.
  const auto caching = std::ranges::max_element(
      scenarios, {}, [](const Scenario& each) { return each.deployment.prefix_cache; });
  comparison.demand = survey_demand(*caching);

  Trials trials(comparison.demand, progress,
                kUsualSimulationsForPlan * static_cast<int>(scenarios.size()));
  comparison.plans.resize(scenarios.size());
  for_each_index(scenarios.size(), [&](std::size_t i) {
    comparison.plans[i] = lay_out_and_assess(trials, scenarios[i]);
  });
  const std::vector<SkewedLoads> skews = skewed_loads(trials, comparison.plans);
  for (const SkewedLoads& skew : skews) comparison.skew_factors.push_back(skew.factor);
  comparison.decision = decide(comparison.plans, comparison.demand, skews);
  comparison.simulations = trials.simulations();
  gather_warnings(comparison);
  return comparison;
}

std::string comparison_json(Comparison comparison) {
  Decision& decision = comparison.decision;
  const auto name = [&](std::optional<std::size_t> plan) {
    return plan ? Json(comparison.plans[*plan].name) : Json();
  };
  Json document{{"format_version", kFormatVersion},
                {"winner", name(decision.winner())},
                {"favourite", name(decision.favourite)},
                {"too_close_to", Json::array()},
                {"nearest", name(decision.nearest)}};
  if (decision.favourite)
    document["way"] = name_of(kWays, cheapest_way(comparison.plans, *decision.favourite).way);
  for (const std::size_t rival : decision.rivals) document["too_close_to"].push_back(name(rival));
  document.update(write_fields([&](Fields& fields) {
    fields.object({"demand", "The first plan's workload"}, comparison.demand);
    fields.list({"plans", "In the order given"}, comparison.plans);
    fields.list({"flips", "Changes that would make another plan the favourite"}, decision.flips);
    fields.numbers({"skew_factors", "Multiples of the routing's skew that were simulated"},
                   comparison.skew_factors);
    fields.integer({"simulations", "Runs that this took"}, comparison.simulations);
    fields.texts({"warnings", "What to doubt"}, comparison.warnings);
  }));
  return json_text(document);
}

}  // namespace moesim
