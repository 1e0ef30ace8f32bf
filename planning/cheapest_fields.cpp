#include <nlohmann/json.hpp>

#include "planning/cheapest.hpp"

namespace moesim {

void describe(Fields& fields, Contender& contender) {
  Scenario& scenario = contender.scenario;
  fields.text({"node", "The node type"}, scenario.cluster.node.name);
  fields.integer({"nodes", "How many"}, scenario.cluster.nodes);
  fields.text({"fabric", "Between them"}, scenario.cluster.fabric.name);
  fields.number({"capex_usd", "To buy them"}, contender.cost.capex_usd);
  fields.number({"usd_per_hour", "With every GPU busy"}, contender.cost.usd_per_hour);
  fields.number({"tokens_per_s_per_user", "1 / mean TPOT, at the peak"},
                contender.tokens_per_s_per_user);
  fields.flag({"safe", "It carries the peak even at the slow end of its steps' 80% interval"},
              contender.safe);
  fields.number({"confidence", "The chance with which it meets the SLO, at least"},
                contender.confidence);
  fields.number({"present_usd", "All years, discounted to today, with every GPU busy"},
                contender.cash_flow.present_usd);
  fields.object({"deployment", "As in a scenario"}, scenario.deployment);
  if (scenario.model.experts.count > 0)
    fields.object({"placement", "As in a scenario"}, scenario.placement);
}

void describe(Fields& fields, HostMemoryOption& option) {
  fields.number({"host_gb", "On each node"}, option.host_gb);
  fields.object({"cheapest", "Absent if nothing met the SLO"}, option.cheapest);
}

void describe(Fields& fields, SearchTally& tally) {
  fields.integer({"listed", "Replica designs that were looked at; the other six add up to this"},
                 tally.listed);
  fields.integer({"out_of_memory", "That cannot hold the model and a request"},
                 tally.out_of_memory);
  fields.integer({"unlaunchable", "That the engine would not start"}, tally.unlaunchable);
  fields.integer({"ruled_out_by_bounds", "That would fail even at a hopeful estimate"},
                 tally.ruled_out_by_bounds);
  fields.integer({"dearer", "That would need hardware as dear as the winner's"}, tally.dearer);
  fields.integer(
      {"passed_over", "That might do on less, but were less likely than those that failed"},
      tally.passed_over);
  fields.integer({"simulated", "The rest"}, tally.simulated);
}

std::string cheapest_json(Cheapest cheapest) {
  Json document{{"format_version", kFormatVersion}, {"best", nullptr}};
  if (cheapest.best) document["way"] = name_of(kWays, cheapest.way.way);
  document.update(write_fields([&](Fields& fields) {
    fields.object({"best", "As a plan of compare; null if nothing meets the SLO"}, cheapest.best);
    fields.flag({"interrupted", "The search was stopped, and best is the best so far"},
                cheapest.interrupted);
    fields.object({"demand", "The workload's"}, cheapest.demand);
    fields.list({"launch", "The winner's commands, one for each pool"}, cheapest.launches);
    fields.list({"by_node", "The cheapest of each node type"}, cheapest.by_node);
    fields.list({"by_host_memory", "The cheapest with each size of kv_offload.host_gb"},
                cheapest.by_host_memory);
    fields.object({"elastic", "With planning.burst: the cheapest mix of base and hourly nodes"},
                  cheapest.elastic);
    fields.texts({"nodes_without", "Node types on which nothing met the SLO"},
                 cheapest.nodes_without);
    fields.texts({"nodes_passed_over",
                  "Those estimated to cost well over the winner, and not searched to the end"},
                 cheapest.nodes_passed_over);
    fields.number({"confidence", "That the search asked for"}, cheapest.confidence);
    fields.list({"surer", "What a greater chance of meeting the SLO costs"}, cheapest.surer);
    fields.number({"chance_cheapest", "That real systems would rank the winner first of by_node"},
                  cheapest.chance_cheapest);
    fields.flag(
        {"unmeasured_layout", "No measured run has the winner's kind of layout on such GPUs"},
        cheapest.unmeasured_layout);
    fields.texts({"roundings", "The winner's choices that can change the model's answers"},
                 cheapest.roundings);
    fields.object({"unrounded", "The cheapest without those that the search made"},
                  cheapest.unrounded);
    fields.list({"frontier", "Each dearer and faster than the one before"}, cheapest.frontier);
    fields.object({"nearest", "The scenario that came nearest, if none meets the SLO"},
                  cheapest.nearest);
    fields.list({"missed", "What it missed"}, cheapest.missed);
    fields.object({"candidates", "What became of them"}, cheapest.tally);
    fields.integer({"clusters_over_limits", "Left out for the budget or the power"},
                   cheapest.clusters_over_limits);
    fields.integer({"simulations", "Runs that this took"}, cheapest.simulations);
    fields.texts({"warnings", "What to doubt"}, cheapest.warnings);
  }));
  return json_text(document);
}

}  // namespace moesim
