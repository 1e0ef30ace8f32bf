#include "planning/elastic.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <set>

#include "planning/assurance.hpp"
#include "planning/search/space.hpp"
#include "sim/scenario/layout.hpp"

namespace moesim {
namespace detail {
namespace {

constexpr int kLoadLevels = 12;         // from the trough to the peak
constexpr int kPartsOfCycle = 96;       // a day's are quarters of an hour
constexpr double kMostSimulated = 5e6;  // requests; about half a minute's work

// A load, and the replicas of each pool that carry it.
struct LoadLevel {
  double load = 0;
  std::vector<int> replicas;
};

// The pools shrink in proportion.
Scenario shrunk_to(Scenario scenario, int main_replicas) {
  const double share = 1.0 * main_replicas / scenario.deployment.pool.replicas;
  for (const auto& each : pools_of(scenario.deployment))
    each.pool->replicas = static_cast<int>(std::ceil(each.pool->replicas * share - 1e-9));
  return scenario;
}

// Fewer replicas share out bursts less well, so the search starts in proportion and goes upwards.
LoadLevel level_for(Trials& trials, const Scenario& peak, double load, double confidence) {
  const int most = peak.deployment.pool.replicas;
  const int spares = spare_replicas(peak, peak.deployment.pool.replica_gpus(), peak.cluster.node);
  const auto holds = [&](int replicas) {
    return replicas >= most ||
           trials.test(put_to_the_test(roughly(shrunk_to(peak, replicas)), confidence), load).holds;
  };
  int replicas = std::clamp(static_cast<int>(most * load / trials.demand().peak), 1 + spares, most);
  while (!holds(replicas)) replicas = std::min(most, replicas + 1 + replicas / 16);
  LoadLevel level{load};
  const Scenario enough = shrunk_to(peak, replicas);
  for (const auto& each : pools_of(enough.deployment))
    level.replicas.push_back(each.pool->replicas);
  return level;
}

std::vector<LoadLevel> load_levels(Trials& trials, const Scenario& peak, double confidence) {
  const Demand& demand = trials.demand();
  std::vector<LoadLevel> levels(kLoadLevels);
  for_each_index(levels.size(), [&](std::size_t i) {
    const double load =
        std::lerp(2 * demand.mean - demand.peak, demand.peak, (1.0 + i) / kLoadLevels);
    levels[i] = level_for(trials, peak, load, confidence);
  });
  for (std::size_t i = 1; i < levels.size(); ++i)
    levels[i].replicas = std::max(levels[i].replicas, levels[i - 1].replicas);
  return levels;
}

double highest_rate_between(const Demand& demand, const DailyCycle& cycle, double from_s,
                            double to_s) {
  const double from_peak_s =
      std::abs(std::remainder((from_s + to_s) / 2 - cycle.peak_s, cycle.period_s));
  const double phase = std::max(0.0, from_peak_s - (to_s - from_s) / 2) / cycle.period_s;
  return demand.mean * (1 + cycle.amplitude * std::cos(2 * std::numbers::pi * phase));
}

// Replicas are asked for early enough to be serving when their load comes. Sessions go on after
// they have arrived, so with those a replica stays a part longer.
void add_schedules(const Demand& demand, const std::vector<LoadLevel>& levels, double node_delay_s,
                   Scenario& scenario) {
  const DailyCycle cycle = scenario.workload.daily_cycle.value_or(DailyCycle{});
  const double part_s = cycle.period_s / kPartsOfCycle;
  const Bytes weights = purchase_of(scenario).weights;
  std::size_t index = 0;
  for (const auto& each : pools_of(scenario.deployment)) {
    Autoscaling scaling{.follows = ScalingSignal::kSchedule,
                        .period_s = cycle.period_s,
                        .node_delay_s = node_delay_s};
    const Node& node = scenario.node_of(*each.pool);
    const double loading_s =
        in_seconds(weights * node.gpus / each.pool->replica_gpus() / gb_per_s(node.ssd_gb_per_s));
    for (int part = 0; part < kPartsOfCycle; ++part) {
      const double rate =
          highest_rate_between(demand, cycle, (part - (demand.turns > 1 ? 1 : 0)) * part_s,
                               (part + 1) * part_s + node_delay_s + loading_s + scaling.start_up_s);
      const auto level =
          std::ranges::lower_bound(levels.begin(), levels.end() - 1, rate, {}, &LoadLevel::load);
      if (scaling.schedule.empty() || scaling.schedule.back().replicas != level->replicas[index])
        scaling.schedule.push_back({part * part_s, level->replicas[index]});
    }
    each.pool->autoscaling = scaling;
    ++index;
  }
}

int nodes_held_at(const Scenario& scheduled, const Siting& siting, double at_s) {
  std::set<int> nodes;
  for (const auto& each : pools_of(scheduled.deployment)) {
    const std::vector<ScheduledSize> schedule =
        each.pool->autoscaling.value_or(Autoscaling{}).schedule;
    const auto next = std::ranges::upper_bound(schedule, at_s, {}, &ScheduledSize::at_s);
    for (const GpuId first : std::span(siting.of(each.role)).first(std::prev(next)->replicas)) {
      for (GpuId gpu = first; gpu < first + each.pool->replica_gpus(); ++gpu)
        nodes.insert(gpu / scheduled.cluster.node.gpus);
    }
  }
  return static_cast<int>(nodes.size());
}

// The base is all owned or all reserved, whichever is cheaper.
MixOption option_with(int base, const std::vector<double>& shares, const Scenario& scheduled,
                      const BurstOffer& offer, double busy_share, double tokens_per_s) {
  const int nodes = static_cast<int>(shares.size());
  const double hourly_nodes = std::reduce(shares.begin() + base, shares.end());
  Purchase purchase = purchase_of(scheduled).at(busy_share);
  purchase.hardware[0].gpus = nodes * scheduled.cluster.node.gpus;
  purchase.hardware[0].hourly_share = hourly_nodes / std::max(1, nodes - base);
  const std::optional<double> rent = std::exchange(purchase.settings.rent_usd_per_gpu_hour, {});
  std::vector<NodeMix> mixes;
  if (!rent) mixes.push_back({base, 0, 0, offer.hourly_usd_per_gpu_hour});
  if (const auto reserved =
          offer.reserved_usd_per_gpu_hour ? offer.reserved_usd_per_gpu_hour : rent)
    mixes.push_back({0, base, *reserved, offer.hourly_usd_per_gpu_hour});
  const double hours = scheduled.workload.duration_s.value_or(0) / 3600;
  std::vector<MixOption> options;
  for (const NodeMix& mix : mixes) {
    purchase.settings.mix = mix;
    options.push_back({mix, purchase.cost(tokens_per_s), hourly_nodes * hours});
  }
  return std::ranges::min(options, {}, [](const MixOption& each) { return each.cost.tco_usd; });
}

// The share of the cycle for which a first node is held, a second one, and so on.
std::vector<double> node_shares(const Scenario& scheduled) {
  const Siting siting = site_replicas(scheduled);
  const double period_s =
      scheduled.deployment.pool.autoscaling.value_or(Autoscaling{}).period_s.value_or(1);
  std::vector<double> shares;
  for (int part = 0; part < kPartsOfCycle; ++part) {
    const int held = nodes_held_at(scheduled, siting, (part + 0.5) * period_s / kPartsOfCycle);
    shares.resize(std::max<std::size_t>(shares.size(), held));
    for (int node = 0; node < held; ++node) shares[node] += 1.0 / kPartsOfCycle;
  }
  return shares;
}

}  // namespace

ElasticPlan plan_elastic(Trials& trials, const Scenario& peak, double confidence) {
  const Demand& demand = trials.demand();
  const BurstOffer offer = planning_of(peak).burst.value_or(BurstOffer{});
  ElasticPlan plan{peak};
  Scenario& scenario = plan.scenario;
  scenario.planning.reset();
  scenario.workload.requests.reset();
  scenario.workload.duration_s = peak.workload.daily_cycle.value_or(DailyCycle{}).period_s;
  add_schedules(demand, load_levels(trials, peak, confidence), offer.node_delay_s, scenario);

  const std::vector<double> shares = node_shares(scenario);
  plan.peak_nodes = static_cast<int>(shares.size());
  const double held_share = std::reduce(shares.begin(), shares.end()) / plan.peak_nodes;
  const double busy_share =
      held_share * busy_share_of(purchase_of(peak), trials.test(roughly(peak), demand.peak).result);
  const double requests_per_s = demand.mean * demand.turns;
  for (int base = 0; base <= plan.peak_nodes; ++base) {
    plan.options.push_back(option_with(base, shares, scenario, offer, busy_share,
                                       requests_per_s * demand.output_tokens.mean));
    if (plan.options.back().cost.tco_usd < plan.options[plan.cheapest].cost.tco_usd)
      plan.cheapest = base;
  }
  scenario.cost.rent_usd_per_gpu_hour.reset();
  scenario.cost.mix = plan.options[plan.cheapest].mix;
  if (requests_per_s * scenario.workload.duration_s.value_or(0) > kMostSimulated) return plan;
  const Result cycle = trials.run_as_written(scenario);
  plan.simulated = {cycle.slo.met, cycle.cost.usd_per_hour, cycle.latency_ms};
  return plan;
}

}  // namespace detail

void describe(Fields& fields, MixOption& option) {
  fields.integer({"owned_nodes", "Of the base"}, option.mix.owned_nodes);
  fields.integer({"reserved_nodes", "Of the base"}, option.mix.reserved_nodes);
  fields.number({"hourly_node_hours", "Rented in one cycle"}, option.hourly_node_hours);
  fields.number({"capex_usd", "To buy the base"}, option.cost.capex_usd);
  fields.number({"usd_per_hour", "In all, over the service life and without discounting"},
                option.cost.usd_per_hour);
}

void describe(Fields& fields, SimulatedCycle& cycle) {
  fields.flag({"meets_slo", "Over the whole cycle"}, cycle.meets_slo);
  fields.number({"usd_per_hour", "With the time that nodes took to drain"}, cycle.usd_per_hour);
  fields.object({"ttft_ms", "Over the whole cycle"}, cycle.latency_ms.ttft);
  fields.object({"tpot_ms", "Over the whole cycle"}, cycle.latency_ms.tpot);
}

void describe(Fields& fields, ElasticPlan& plan) {
  fields.integer({"peak_nodes", "Held at the top of the cycle"}, plan.peak_nodes);
  if (!plan.options.empty())
    fields.object({"cheapest", "Of the options"}, plan.options[plan.cheapest]);
  fields.list({"options", "For each size of the base"}, plan.options);
  fields.object({"simulated", "One cycle of the cheapest; absent if that is too long"},
                plan.simulated);
  fields.object({"scenario", "That cycle, with its schedule"}, plan.scenario);
}

}  // namespace moesim
