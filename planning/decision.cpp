#include "planning/decision.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "planning/fleet.hpp"
#include "sim/metrics/slo_checks.hpp"

namespace moesim {
namespace {

// A sensitivity check copies these, changes one, and decides again.
struct DecisionInputs {
  const std::vector<Assessment>* plans;
  Demand demand;
  std::vector<Purchase> purchases = {};
  std::vector<double> loads = {};
};

struct Standing {
  std::size_t plan = 0;
  bool grown = false;
  double usd_per_hour = 0;
  double usd_per_load = 0;
};

std::vector<Standing> standings(const DecisionInputs& given) {
  std::vector<Standing> all;
  for (std::size_t i = 0; i < given.loads.size(); ++i) {
    const double load = given.loads[i];
    const std::optional<DemandCost>& priced = (*given.plans)[i].at_demand;
    if (load <= 0 || (priced && !priced->shortfalls.empty())) continue;
    const Scenario& scenario = (*given.plans)[i].scenario;
    const detail::Scalable plan{(*given.plans)[i], given.purchases[i], load};
    if (scenario.planning &&
        !broken_limits(*scenario.planning, plan.fleet_for(given.demand).cost).empty())
      continue;
    all.push_back({i, !plan.stands(given.demand),
                   given.demand.stated() ? plan.cash_flow_for(given.demand).level_usd_per_hour : 0,
                   plan.cash_flow_for({}).level_usd_per_hour / load});
  }
  return all;
}

// The best plan, and then any that tie with it.
std::vector<std::size_t> leaders(const DecisionInputs& given) {
  std::vector<Standing> left = standings(given);
  const auto starts = [&](const Standing& each) {
    return (*given.plans)[each.plan].launch.possible;
  };
  if (std::ranges::any_of(left, starts)) std::erase_if(left, std::not_fn(starts));
  if (!std::ranges::all_of(left, &Standing::grown))
    std::erase_if(left, [](const Standing& each) { return each.grown; });
  for (const auto measure : {&Standing::usd_per_hour, &Standing::usd_per_load}) {
    std::ranges::stable_sort(left, {}, measure);
    while (!left.empty() && left.back().*measure > left.front().*measure * kSameCost)
      left.pop_back();
  }
  std::vector<std::size_t> plans(left.size());
  std::ranges::transform(left, plans.begin(), &Standing::plan);
  return plans;
}

// The plans that would lead if the favourite's highest load were at the bottom of its interval and
// theirs at the top. A plan that differs from it only in price shares its errors, and moves with
// it.
std::vector<std::size_t> rivals_of(std::size_t favourite, const DecisionInputs& given) {
  const std::vector<Assessment>& plans = *given.plans;
  std::set<std::size_t> rivals;
  for (const auto end : {&Bracket::value, &Bracket::low}) {
    DecisionInputs worst = given;
    for (std::size_t i = 0; i < plans.size(); ++i) {
      const bool twin = plans[i].max_load == plans[favourite].max_load;
      worst.loads[i] = twin ? plans[i].max_load.*end : plans[i].max_load.high;
      const std::optional<DemandCost>& priced = plans[i].at_demand;
      if (twin && end == &Bracket::low && priced && priced->near_floor) worst.loads[i] = 0;
    }
    for (const std::size_t plan : leaders(worst)) rivals.insert(plan);
  }
  for (const std::size_t plan : leaders(given)) rivals.insert(plan);
  rivals.erase(favourite);
  return {rivals.begin(), rivals.end()};
}

// The name of what takes the favourite's place, if anything does.
std::optional<std::string> usurper(std::size_t favourite, const DecisionInputs& changed) {
  const std::vector<std::size_t> best = leaders(changed);
  if (std::ranges::count(best, favourite) > 0) return {};
  return best.empty() ? "" : (*changed.plans)[best[0]].name;
}

using Change = std::function<void(DecisionInputs&, double factor)>;

void add_flips(const DecisionInputs& given, std::size_t favourite, Flip flip, const Change& change,
               std::vector<Flip>& flips) {
  constexpr double kStep = 1.02;
  const int steps = static_cast<int>(std::log(kFarthestFlip) / std::log(kStep));
  for (const int direction : {-1, 1}) {
    for (int step = 1; step <= steps; ++step) {
      DecisionInputs changed = given;
      flip.factor = std::pow(kStep, direction * step);
      change(changed, flip.factor);
      const std::optional<std::string> winner = usurper(favourite, changed);
      if (!winner) continue;
      flip.winner = *winner;
      flips.push_back(flip);
      break;
    }
  }
}

Change change_of_price(std::size_t plan) {
  return [plan](DecisionInputs& changed, double factor) {
    Purchase& purchase = changed.purchases[plan];
    if (auto& rent = purchase.settings.rent_usd_per_gpu_hour) *rent *= factor;
    for (HardwareUse& use : purchase.hardware) use.cluster.node.price.usd *= factor;
  };
}

Change change_of_setting(double CostSettings::*setting) {
  return [setting](DecisionInputs& changed, double factor) {
    for (Purchase& purchase : changed.purchases) purchase.settings.*setting *= factor;
  };
}

std::vector<Flip> find_flips(const DecisionInputs& given, std::size_t favourite,
                             const std::vector<SkewedLoads>& skews) {
  std::vector<Flip> flips;
  for (std::size_t i = 0; i < given.loads.size(); ++i) {
    if (given.loads[i] == 0) continue;
    add_flips(given, favourite,
              {given.purchases[i].rented() ? "rent" : "price", (*given.plans)[i].name},
              change_of_price(i), flips);
  }
  add_flips(given, favourite, {"electricity"},
            change_of_setting(&CostSettings::electricity_usd_per_kwh), flips);
  add_flips(given, favourite, {"service_life"}, change_of_setting(&CostSettings::life_years),
            flips);
  add_flips(
      given, favourite, {"traffic"},
      [](DecisionInputs& changed, double factor) {
        changed.demand.mean *= factor;
        changed.demand.peak *= factor;
      },
      flips);
  for (const SkewedLoads& skew : skews) {
    DecisionInputs changed = given;
    changed.loads = skew.loads;
    if (const auto winner = usurper(favourite, changed))
      flips.push_back({"routing_skew", "", skew.factor, *winner});
  }
  return flips;
}

// The factor by which its worst check is missed.
double shortfall(const Assessment& plan) {
  double worst = 1;
  for (const SloCheck& check : plan.meets_slo ? plan.broken_limits : plan.service.missed)
    worst = std::max(worst, slo_pressure(check));
  return worst;
}

}  // namespace

Decision decide(const std::vector<Assessment>& plans, const Demand& demand,
                const std::vector<SkewedLoads>& skews) {
  DecisionInputs given{&plans, demand};
  for (const Assessment& plan : plans) {
    given.purchases.push_back(plan.purchase);
    given.loads.push_back(plan.max_load.value);
  }
  Decision decision;
  if (const std::vector<std::size_t> best = leaders(given); !best.empty()) {
    decision.favourite = best[0];
    decision.rivals = rivals_of(best[0], given);
    if (plans.size() > 1) decision.flips = find_flips(given, best[0], skews);
    return decision;
  }
  for (std::size_t i = 0; i < plans.size(); ++i) {
    if (plans[i].runs() &&
        (!decision.nearest || shortfall(plans[i]) < shortfall(plans[*decision.nearest])))
      decision.nearest = i;
  }
  return decision;
}

CheapestWay cheapest_way(std::span<const Assessment> plans, std::size_t favourite) {
  const Assessment& chosen = plans[favourite];
  CheapestWay best{chosen.purchase.rented() ? Way::kRent : Way::kBuy, favourite};
  if (!chosen.at_demand) return best;
  best.cash_flow = chosen.at_demand->cash_flow;
  const auto weigh = [&](Way way, std::size_t plan, const std::optional<CashFlow>& flow) {
    if (flow && flow->level_usd_per_hour < best.cash_flow.level_usd_per_hour)
      best = {way, plan, *flow, true};
  };
  for (std::size_t i = 0; i < plans.size(); ++i) {
    const std::optional<DemandCost>& priced = plans[i].at_demand;
    if (!priced) continue;
    weigh(Way::kApi, i, priced->from_api);
    if (plans[i].launch.possible && priced->shortfalls.empty())
      weigh(Way::kRent, i, priced->if_rented);
  }
  return best;
}

void describe(Fields& fields, Flip& flip) {
  fields.text({"input", "price, rent, electricity, service_life, traffic or routing_skew"},
              flip.input);
  fields.text({"plan", "Whose price or rent; empty for an input of all plans"}, flip.plan);
  fields.number({"factor", "The input times this changes the choice"}, flip.factor);
  fields.text({"winner", "To this plan; empty if none is left"}, flip.winner);
}

}  // namespace moesim
