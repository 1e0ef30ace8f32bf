#include "planning/assurance.hpp"

#include <algorithm>
#include <boost/math/special_functions/erf.hpp>
#include <cmath>
#include <numbers>

#include "sim/evidence/uncertainty.hpp"
#include "sim/intervals.hpp"

namespace moesim::detail {
namespace {

// Of a limit on latency or throughput.
std::optional<FigureType> figure_limited_by(std::string_view key) {
  const bool tail = !key.ends_with("_mean_ms") && !key.ends_with("_p50_ms");
  for (const auto& [start, kind] : {std::pair{"ttft", FigureKind::kTtft},
                                    {"tpot", FigureKind::kTpot},
                                    {"itl", FigureKind::kItl},
                                    {"e2e", FigureKind::kE2e}}) {
    if (limited_figure(key).starts_with(start)) return FigureType{kind, tail};
  }
  if (key == "output_tokens_per_s") return FigureType{FigureKind::kRate};
  return {};
}

double scatter_in(const Scenario& resolved, FigureType type) {
  return scatter_of(evidence_of(resolved.deployment), scatter_names(type, resolved));
}

// Scatter and the steps' error are independent, so they add in squares. Slower steps account for
// one part of that sum, and this factor for the rest.
double room_for(double scatter, double steps, double deviations) {
  return std::exp(deviations * (std::hypot(steps, scatter) - steps));
}

}  // namespace

double deviations_for(double chance) {
  return std::numbers::sqrt2 * boost::math::erf_inv(2 * chance - 1);
}

Handicap Doubts::at(double deviations) const {
  return {std::exp(deviations * steps), room_for(ttft, steps, deviations),
          room_for(token, steps, deviations)};
}

Doubts doubts_of(const Scenario& resolved) {
  Doubts doubts{step_doubt(resolved).error / kEightyPercent};
  for (const auto& [key, limit] : resolved.slo.limits) {
    const std::optional<FigureType> type = figure_limited_by(key);
    if (!type) continue;
    double& most = type->kind == FigureKind::kTtft ? doubts.ttft : doubts.token;
    most = std::max(most, scatter_in(resolved, *type));
  }
  return doubts;
}

int spare_replicas(const Scenario& scenario, int replica_gpus, const Node& node) {
  return scenario.planning && scenario.planning->survive_node_failure
             ? ceil_div(node.host_gpus(), replica_gpus)
             : 0;
}

Scenario put_to_the_test(const Scenario& scenario, double chance) {
  Scenario worse = resolve(scenario);
  const double deviations = deviations_for(chance);
  const double steps = step_doubt(worse).error / kEightyPercent;
  worse.deployment.slowdown *= std::exp(deviations * steps);
  for (auto& [key, limit] : worse.slo.limits) {
    const std::optional<FigureType> type = figure_limited_by(key);
    if (!type) continue;
    const double room = room_for(scatter_in(worse, *type), steps, deviations);
    limit *= type->kind == FigureKind::kRate ? room : 1 / room;
  }
  if (const auto drops = worse.slo.limits.find("drop_rate"); drops != worse.slo.limits.end()) {
    shift_skew(worse, deviations);
    drops->second /= std::pow(kRouterDropError, deviations / kEightyPercent);
  }
  for (const auto& listed : pools_of(worse.deployment)) {
    Pool& pool = *listed.pool;
    pool.replicas = std::max(
        1, pool.replicas - spare_replicas(worse, pool.replica_gpus(), worse.node_of(pool)));
  }
  return worse;
}

Scenario roughly(Scenario scenario) {
  scenario.deployment.rough = true;
  return scenario;
}

bool meets_at_peak(Trials& trials, const Scenario& scenario, double chance) {
  const Demand& demand = trials.demand();
  const Trial trial = trials.test(put_to_the_test(scenario, chance), demand.peak);
  // In an open loop the demand sets the throughput, so a floor on it says nothing about a plan.
  return trial.holds && (demand.kind != Demand::Kind::kClients ||
                         std::ranges::none_of(missed_checks(trial), &SloCheck::floor));
}

double chance_at_peak(Trials& trials, const Scenario& scenario, double known) {
  std::vector<double> chances{0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99};
  std::erase_if(chances, [&](double chance) { return chance <= known; });
  auto missed = std::ranges::partition_point(
      chances, [&](double chance) { return meets_at_peak(trials, roughly(scenario), chance); });
  while (missed != chances.begin() && !meets_at_peak(trials, scenario, *(missed - 1))) --missed;
  return missed == chances.begin() ? known : *(missed - 1);
}

}  // namespace moesim::detail
