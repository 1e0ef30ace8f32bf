#include <cmath>

#include "planning/assessment.hpp"

namespace moesim {

void describe(Fields& fields, Bracket& bracket) {
  fields.number({"value", "With the median seed"}, bracket.value);
  fields.number({"low", "The least that is likely"}, bracket.low);
  if (std::isfinite(bracket.high))
    fields.number({"high", "The most; absent if there is no bound"}, bracket.high);
}

void describe(Fields& fields, Service& service) {
  fields.number({"load", "In the demand's unit"}, service.load);
  fields.number({"input_tokens_per_s", "At that load"}, service.tokens.input_per_s);
  fields.number({"output_tokens_per_s", "At that load"}, service.tokens.output_per_s);
  fields.group({"latency_ms", "As in a run's result"}, [&](Fields& latency) {
    latency.object({"ttft", "To the first token"}, service.latency_ms.ttft);
    latency.object({"tpot", "For each further token"}, service.latency_ms.tpot);
    latency.object({"itl", "Between streamed chunks"}, service.latency_ms.itl);
    latency.object({"e2e", "To the last token"}, service.latency_ms.e2e);
  });
  fields.number({"drop_rate", "Of token-expert assignments"}, service.drop_rate);
  fields.list({"missed", "The checks of the SLO that it misses"}, service.missed);
}

void describe(Fields& fields, Grown& grown) {
  const Purchase purchase = purchase_of(grown.scenario);
  int nodes = purchase.nodes();
  int gpus = purchase.gpus();
  fields.integer({"nodes", "That it then takes"}, nodes);
  fields.integer({"gpus", "In those"}, gpus);
  fields.flag({"simulated", "False if it was only scaled in proportion"}, grown.simulated);
  fields.object({"scenario", "With its replicas and nodes"}, grown.scenario);
}

void describe(Fields& fields, DemandCost& priced) {
  fields.integer({"copies", "Whole copies of the plan that would carry the peak"}, priced.copies);
  fields.object({"grown", "With the replicas and nodes that carry it, if the plan's own do not"},
                priced.grown);
  fields.number({"chance", "Of meeting the SLO at the peak, at least; 0 if under a half"},
                priced.chance);
  fields.number({"utilisation", "Mean load / the highest load, once grown"}, priced.utilisation);
  fields.object({"peak", "One copy at the whole peak"}, priced.peak);
  fields.flag({"near_floor", "The steps' error would take its throughput below the SLO's"},
              priced.near_floor);
  fields.object({"cost", "Once grown, over the daily cycle"}, priced.cost);
  fields.object({"usd_per_million_tokens", "That cost, divided among the kinds of token"},
                priced.token_costs);
  fields.object({"cash_flow", "Year by year, as the demand grows"}, priced.cash_flow);
  fields.object({"cash_flow_if_rented", "The same, at planning.rent_usd_per_gpu_hour"},
                priced.if_rented);
  fields.object({"cash_flow_from_api", "The same, from the API"}, priced.from_api);
  fields.number({"api_usd_per_hour", "The same tokens from the API"}, priced.api_usd_per_hour);
}

void describe(Fields& fields, Demand& demand) {
  std::string unit(demand.unit());
  fields.text({"unit", "Of every load: requests/s, sessions/s or clients"}, unit);
  fields.number({"mean", "0 if the workload names no load"}, demand.mean);
  fields.number({"peak", "The top of the daily cycle"}, demand.peak);
}

void describe(Fields& fields, Assessment& assessment) {
  fields.text({"name", "The scenario's"}, assessment.name);
  fields.flag({"meets_slo", "At some load"}, assessment.meets_slo);
  if (!assessment.runs()) return fields.text({"error", "Why it cannot run"}, assessment.problem);
  fields.object({"launch", "Whether the engine would start it"}, assessment.launch);
  int nodes = assessment.purchase.nodes();
  int gpus = assessment.purchase.gpus();
  fields.integer({"nodes", "Paid for"}, nodes);
  fields.integer({"gpus", "In those"}, gpus);
  fields.flag({"layout_searched", "False if the scenario gave the layout"},
              assessment.layout_searched);
  fields.object({"max_load", "The highest within the SLO, over seeds and the steps' 80% interval"},
                assessment.max_load);
  fields.object({"max_load_over_seeds", "The same, over seeds alone"}, assessment.seed_loads);
  fields.number({"profile_error",
                 "The share by which real steps may be slower: the end of their 80% interval"},
                assessment.profile_error);
  fields.object({"at_max_load", "If no load meets the SLO, at the one that came nearest"},
                assessment.service);
  fields.object({"bottleneck", "What stops it from carrying more"}, assessment.bottleneck);
  fields.object({"cost", "Of whole nodes, at the highest load"}, assessment.cost);
  fields.object({"usd_per_million_output_tokens", "At the highest load"},
                assessment.usd_per_million_output_tokens);
  fields.number({"fabric_gb_per_s_per_million_usd", "All NICs, one way / TCO"},
                assessment.fabric_gb_per_s_per_million_usd);
  fields.object({"at_demand", "With the workload's own load"}, assessment.at_demand);
  fields.object({"break_even", "Against renting and an API"}, assessment.break_even);
  fields.list(
      {"broken_limits", "Budgets, the limit on power, and limits missed only at the demand"},
      assessment.broken_limits);
  fields.object({"scenario", "With the layout that was assessed"}, assessment.scenario);
}

}  // namespace moesim
