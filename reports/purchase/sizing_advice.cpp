#include "reports/purchase/sizing_advice.hpp"

#include <fmt/format.h>

#include "reports/purchase/phrases.hpp"
#include "reports/wording.hpp"

namespace moesim::detail {
namespace {

std::string base_text(const NodeMix& mix) {
  if (mix.base_nodes() == 0) return "none";
  return fmt::format("{} {}", mix.base_nodes(), mix.owned_nodes > 0 ? "owned" : "reserved");
}

std::string cycle_sentence(const ElasticPlan& plan) {
  if (!plan.simulated) {
    return "Each level of load was simulated, but not the whole cycle with its starts and stops. "
           "Run elastic.json, from --out, to check it.";
  }
  const SimulatedCycle& cycle = *plan.simulated;
  return fmt::format(
      "One whole cycle on that schedule {} the SLO when simulated: TTFT P95 {}, TPOT P95 {}, {} an "
      "hour.",
      cycle.meets_slo ? "met" : "MISSED", time_text(cycle.latency_ms.ttft.p95),
      time_text(cycle.latency_ms.tpot.p95), dollars(cycle.usd_per_hour));
}

}  // namespace

Table host_memory_table(const Cheapest& cheapest) {
  Table table{{"GB on each node", "Hardware", "Up front", "An hour", "Layout"}};
  for (const auto& [host_gb, found] : cheapest.by_host_memory) {
    if (!found) {
      table.rows.push_back({figure(host_gb), "nothing met the SLO"});
      continue;
    }
    table.rows.push_back({figure(host_gb), nodes_text(found->scenario),
                          found->cost.capex_usd > 0 ? dollars(found->cost.capex_usd) : "-",
                          dollars(found->cost.usd_per_hour), deployment_text(found->scenario)});
  }
  return table;
}

std::string host_memory_sentence(const Cheapest& cheapest) {
  const Contender& winner = cheapest.by_node.front();
  const double host_gb = winner.scenario.deployment.kv_offload.value_or(KvOffload{}).host_gb;
  if (host_gb == 0) return "Host memory for KV would save no money.";
  std::string text = fmt::format("Give each node {} GB of host memory for KV.", figure(host_gb));
  const auto& [least_gb, with_least] = cheapest.by_host_memory.front();
  if (least_gb == host_gb) return text;
  text += least_gb == 0 ? " With none, " : fmt::format(" With {} GB, ", figure(least_gb));
  if (!with_least) return text + "nothing met the SLO.";
  return text + fmt::format("it takes {}, which costs {}.", nodes_text(with_least->scenario),
                            gap_text(with_least->cost.tco_usd, winner.cost.tco_usd));
}

Table mix_table(const ElasticPlan& plan) {
  constexpr std::size_t kMostRows = 12;
  const std::size_t stride = ceil_div(plan.options.size(), kMostRows);
  Table table{{"Base", "Node-hours rented a cycle", "Up front", "An hour", "Against the cheapest"}};
  for (std::size_t i = 0; i < plan.options.size(); ++i) {
    if (i % stride != 0 && i != plan.cheapest && i + 1 < plan.options.size()) continue;
    const auto& [mix, cost, node_hours] = plan.options[i];
    table.rows.push_back(
        {base_text(mix), figure(node_hours), cost.capex_usd > 0 ? dollars(cost.capex_usd) : "-",
         dollars(cost.usd_per_hour),
         i == plan.cheapest
             ? Cell("cheapest", Tone::kGood)
             : Cell(gap_text(cost.tco_usd, plan.options[plan.cheapest].cost.tco_usd))});
  }
  return table;
}

void advise_mix(const ElasticPlan& plan, Advice& advice) {
  const auto& [mix, cost, node_hours] = plan.options[plan.cheapest];
  const std::string& node = plan.scenario.cluster.node.name;
  if (mix.base_nodes() == plan.peak_nodes && mix.owned_nodes > 0) {
    advice.reasons.insert(advice.reasons.begin(),
                          "Renting a part of it by the hour would cost more.");
    return;
  }
  const int burst = plan.peak_nodes - mix.base_nodes();
  std::string verdict = fmt::format("Rent up to {} x {} by the hour", burst, node);
  if (mix.base_nodes() > 0) {
    verdict =
        fmt::format("{} {} x {}", mix.owned_nodes > 0 ? "Buy" : "Reserve", mix.base_nodes(), node);
    if (burst > 0) verdict += fmt::format(", and rent up to {} more by the hour", burst);
  }
  advice.verdict = fmt::format("{}: {} an hour in all.", verdict, dollars(cost.usd_per_hour));
  advice.reasons[0] =
      fmt::format("The rest of this report is for all {} nodes, held day and night. {}",
                  plan.peak_nodes, advice.reasons[0]);
  advice.reasons.insert(advice.reasons.begin(), cycle_sentence(plan));
  if (plan.simulated && !plan.simulated->meets_slo) advice.tone = Tone::kDoubtful;
}

}  // namespace moesim::detail
