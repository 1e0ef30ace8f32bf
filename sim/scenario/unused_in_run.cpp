// Keys of cost, of faults and of the run that have no effect.
#include <fmt/core.h>

#include <algorithm>

#include "sim/scenario/layout.hpp"
#include "sim/scenario/unused_key_rules.hpp"

namespace moesim::detail {
namespace {

// Whether a fault of hardware can reach a replica of `pool` that starts at the GPU `first`.
bool reaches_replica(const Fault& fault, const Scenario& scenario, const Pool& pool, GpuId first) {
  const GpuId last = first + pool.replica_gpus() - 1;
  if (fault.gpu && (*fault.gpu < first || *fault.gpu > last)) return false;
  if (fault.kind == FaultKind::kNvlink) return first < last;
  if (fault.kind != FaultKind::kNic) return true;
  return hands_on_kv(scenario.deployment) || pool.replica_gpus() > scenario.node_of(pool).gpus;
}

bool reaches_deployment(const Fault& fault, const Scenario& scenario) {
  const Siting siting = site_replicas(scenario);
  return std::ranges::any_of(pools_of(scenario.deployment), [&](const auto& each) {
    return std::ranges::any_of(siting.of(each.role), [&](GpuId first) {
      return reaches_replica(fault, scenario, *each.pool, first);
    });
  });
}

}  // namespace

void find_unused_in_cost(const Scenario& scenario, bool searching, UnusedKeys& unused) {
  const CostSettings& cost = scenario.cost;
  const CostSettings usual;
  const Price& price = scenario.cluster.node.price;
  // compare and plan also work out what owning would cost, for their break-even.
  unused.when(cost.rent_usd_per_gpu_hour && !searching,
              "cost.rent_usd_per_gpu_hour covers everything",
              {{cost.pue != usual.pue, "cost.pue"},
               {cost.electricity_usd_per_kwh != usual.electricity_usd_per_kwh,
                "cost.electricity_usd_per_kwh"},
               {cost.colocation_usd_per_kw_month != usual.colocation_usd_per_kw_month,
                "cost.colocation_usd_per_kw_month"},
               {cost.operations_share_per_year != usual.operations_share_per_year,
                "cost.operations_share_per_year"},
               {cost.storage_usd_per_tb != usual.storage_usd_per_tb, "cost.storage_usd_per_tb"},
               {cost.weight_copies != usual.weight_copies, "cost.weight_copies"},
               {price.usd > 0 && price.source.empty(), "cluster.node.price"}});
  unused.when(scenario.model.mtp_layers == 0 && !scenario.deployment.speculative,
              "the model has no MTP layers",
              {{scenario.planning && !scenario.planning->acceptance_lengths.empty(),
                "planning.acceptance_lengths"}});
  // A node on offer may have a rent of its own.
  if (!scenario.planning || !scenario.planning->nodes.empty()) return;
  const PlanningSettings& planning = *scenario.planning;
  unused.when(cost.rent_usd_per_gpu_hour.has_value(), "the hardware is rented",
              {{planning.rent_usd_per_gpu_hour.has_value(), "planning.rent_usd_per_gpu_hour"},
               {planning.max_capex_usd.has_value(), "planning.max_capex_usd"},
               {planning.residual_value_share > 0, "planning.residual_value_share"},
               {planning.max_power_kw.has_value(), "planning.max_power_kw"}});
  unused.when(!cost.rent_usd_per_gpu_hour && !planning.rent_usd_per_gpu_hour,
              "the hardware is owned; see cost.rent_usd_per_gpu_hour",
              {{planning.release_idle_nodes, "planning.release_idle_nodes"}});
}

void find_unused_in_faults(const Result& result, UnusedKeys& unused) {
  const FaultSettings& faults = result.scenario.faults;
  const auto fails = [](const Fault& fault) { return !fault.slowdown; };
  unused.when(std::ranges::none_of(faults.events, fails), "nothing in faults.events fails",
              {{faults.heartbeat_timeout_s.has_value(), "faults.heartbeat_timeout_s"},
               {faults.retries != FaultSettings{}.retries, "faults.retries"}});
  for (std::size_t i = 0; i < faults.events.size(); ++i) {
    const Fault& fault = faults.events[i];
    const bool struck = std::ranges::any_of(result.incidents, [&](const Incident& incident) {
      return incident.kind == name_of(kFaultKinds, fault.kind) &&
             incident.at_s >= fault.at_s - 1e-6 && incident.duration_s == fault.duration_s &&
             incident.slowdown == fault.slowdown;
    });
    std::string reason;
    if (!struck && !result.interrupted) {
      reason = fmt::format("the run ended at {:.1f} s, before it struck; {}, or lengthen the run",
                           result.duration_s,
                           fault.at_s < result.duration_s ? "lower mean_interval_s" : "lower at_s");
    } else if (!reaches_deployment(fault, result.scenario)) {
      reason = "no replica uses what it strikes";
    } else if (fault.slowdown == 1) {
      reason = "its slowdown is 1";
    }
    unused.when(!reason.empty(), reason, {{true, fmt::format("faults.events[{}]", i)}});
  }
}

void find_unused_in_run(const Result& result, UnusedKeys& unused) {
  const Scenario& scenario = result.scenario;
  if (result.interrupted) return;
  const std::vector<MixChange>& changes = scenario.workload.mix_changes;
  for (std::size_t i = 0; i < changes.size(); ++i) {
    const double end_s =
        std::min(result.duration_s, scenario.workload.duration_s.value_or(result.duration_s));
    unused.when(changes[i].at_s > end_s, "nothing arrives that late; lower its at_s",
                {{true, fmt::format("workload.mix_changes[{}]", i)}});
  }
  const Counters& counters = result.counters;
  unused.when(counters.pinned_requests == 0, "no prompt is longer than its above_tokens",
              {{scenario.controls.pinning.has_value(), "controls.pinning"}});
  unused.when(counters.packs == 0, "no prompt is within its short_tokens",
              {{scenario.controls.packing.has_value(), "controls.packing"}});
  unused.when(counters.rebalances == 0, "the run has fewer steps than its interval_steps",
              {{scenario.placement.rebalance.has_value(), "placement.rebalance"}});
}

}  // namespace moesim::detail
