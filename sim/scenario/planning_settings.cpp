#include "sim/scenario/planning_settings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/error.hpp"

namespace moesim {

void describe(Fields& fields, NodeOffer& offer) {
  fields.object(required("node", "A catalog name, a file or an object"), offer.node,
                node_catalog().expander());
  fields.number({"rent_usd_per_gpu_hour", "Its rent. Default: the scenario's, or else it is owned"},
                offer.rent_usd_per_gpu_hour, {0, 1e9});
}

void describe(Fields& fields, FabricOffer& offer) {
  fields.object(required("fabric", "A catalog name, a file or an object"), offer.fabric,
                fabric_catalog().expander());
}

void describe(Fields& fields, BurstOffer& offer) {
  fields.number(
      required("hourly_usd_per_gpu_hour", "The rent of a node that is held only as needed"),
      offer.hourly_usd_per_gpu_hour, {0, 1e9});
  fields.number(
      {"reserved_usd_per_gpu_hour", "The rent of a reserved node, which is held day and night"},
      offer.reserved_usd_per_gpu_hour, {0, 1e9});
  fields.number({"node_delay_s", "The wait for a node that is rented by the hour (assumed)"},
                offer.node_delay_s, {0, 1e7});
}

namespace {

template <class T>
void describe_choices(Fields& fields, Key key, std::vector<T>& values,
                      std::type_identity_t<std::span<const Choice<T>>> table) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const T value : values) names.emplace_back(name_of(table, value));
  fields.texts(key, names);

  std::vector<std::string_view> known;
  for (const Choice<T>& row : table) known.push_back(row.name);
  values.clear();
  for (const std::string& name : names) {
    const auto found = std::ranges::find(table, name, &Choice<T>::name);
    fields.check(found != table.end(), key.name,
                 fmt::format("\"{}\" is unknown; {}", name, suggest(name, known)));
    values.push_back(found->value);
  }
}

void describe_search(Fields& fields, PlanningSettings& planning) {
  fields.list(
      {"nodes",
       "Node types. Default: the cluster's and, for plan if it is owned, the whole catalog's"},
      planning.nodes);
  fields.list({"fabrics",
               "For plan. Default: the cluster's and, if owned, the node's own, ib-hdr and ib-ndr"},
              planning.fabrics);
  fields.integer({"max_gpus", "For plan: the largest cluster"}, planning.max_gpus, {1, 4096});
  describe_choices(fields,
                   {"weight_dtypes",
                    "For plan. Default: the deployment's, or else the checkpoint's, FP8 and FP4"},
                   planning.weight_dtypes, kDtypes);
  describe_choices(
      fields,
      {"kv_dtypes",
       "KV cache formats to try. Default: the deployment's, or else the checkpoint's and FP8"},
      planning.kv_dtypes, kKvDtypes);
  fields.integers(
      {"max_batch_tokens",
       "Token budgets of a step to try. Default: the deployment's, or else 1024 to 16384"},
      planning.max_batch_tokens, {1, 1 << 22});
  fields.integers({"max_batch_requests",
                   "Batch limits to try. Default: the deployment's, or else the engine's default "
                   "and the most that memory holds"},
                  planning.max_batch_requests, {1, 1 << 20});
  fields.integers({"redundant_experts",
                   "Numbers of redundant experts to try. Default: the placement given, or else "
                   "none and one for each rank"},
                  planning.redundant_experts, {0, 16384});
  fields.numbers(
      {"host_gb",
       "For plan: sizes of kv_offload.host_gb to try. Default: the deployment's, or else "
       "for long sessions 0, 256 and, if owned, 512 GB for each GPU"},
      planning.host_gb, {0, 1e8});
  fields.flag(
      {"split_prefill", "Also try disaggregated serving, with separate prefill and decode pools"},
      planning.split_prefill);
  fields.flag({"mixed_gpus", "For plan: also try a prefill pool on another node type"},
              planning.mixed_gpus);
  fields.integer(
      {"attempts",
       "A search ends after this many candidates in a row fail; a large one counts for several"},
      planning.attempts, {1, 1e6});
  fields.integer({"seeds", "Seeds that a result is repeated with"}, planning.seeds, {2, 100});
}

void describe_software(Fields& fields, PlanningSettings& planning) {
  describe_choices(fields, {"engines", "Engines to try. Default: the deployment's, or else all"},
                   planning.engines, kEngines);
  fields.integers(
      {"draft_tokens",
       "MTP depths to try. Default: the deployment's, or else 0 to 3 if the model has MTP layers"},
      planning.draft_tokens, {0, 32});
  std::vector<double>& lengths = planning.acceptance_lengths;
  fields.numbers({"acceptance_lengths",
                  "Tokens that a step yields with 1, 2 and more drafts. Default: DeepSeek-R1's, "
                  "1.82, 2.2 and 2.55"},
                 lengths, {1, 33});
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    fields.check(lengths[i] <= static_cast<double>(i + 2), "acceptance_lengths",
                 fmt::format("{0} drafts yield at most {1} tokens; give the lengths for 1, 2 and "
                             "more drafts, in that order",
                             i + 1, i + 2));
  }
}

void describe_risk(Fields& fields, PlanningSettings& planning) {
  fields.number({"confidence",
                 "For plan: the required chance of meeting the SLO on real hardware; 0.5 adds no "
                 "safety margin. Default: 0.8"},
                planning.confidence, {0.01, 0.999});
  fields.flag(
      {"survive_node_failure", "Buy spare replicas, so that the SLO holds with one host down"},
      planning.survive_node_failure);
}

void describe_money(Fields& fields, PlanningSettings& planning) {
  constexpr Range kPrice{0, 1e9};
  fields.number({"max_capex_usd", "The budget for the purchase"}, planning.max_capex_usd);
  fields.number({"max_tco_usd", "The budget for everything, over the service life"},
                planning.max_tco_usd);
  fields.number({"max_power_kw", "The rated power that the site can give to owned hardware"},
                planning.max_power_kw);
  fields.number(
      {"rent_usd_per_gpu_hour", "A quote for the cluster's GPUs, to weigh owning against"},
      planning.rent_usd_per_gpu_hour, kPrice);
  fields.flag(
      {"release_idle_nodes", "When renting, pay only for the replicas that each hour needs"},
      planning.release_idle_nodes);
  fields.object(
      {"burst", "For plan: find the cheapest mix of a base and hourly nodes for the daily cycle"},
      planning.burst);
  fields.number({"api_usd_per_million_input_tokens", "An API's price, to weigh against"},
                planning.api_usd_per_million_input_tokens, kPrice);
  fields.number({"api_usd_per_million_output_tokens", "The same, for output"},
                planning.api_usd_per_million_output_tokens, kPrice);
  fields.number({"api_usd_per_million_cached_tokens",
                 "The same, for input that is cached. Default: as other input"},
                planning.api_usd_per_million_cached_tokens, kPrice);
  fields.check(
      !planning.api_usd_per_million_cached_tokens || planning.api_usd_per_million_input_tokens,
      "api_usd_per_million_cached_tokens",
      "needs api_usd_per_million_input_tokens, for the rest of a prompt");
  fields.number({"discount_rate", "The yearly discount rate, for present cost: 0.1 is 10%"},
                planning.discount_rate, kFraction);
  fields.number({"residual_value_share",
                 "The share of its price that hardware sells for after cost.life_years"},
                planning.residual_value_share, kFraction);
  fields.number({"demand_growth_per_year", "0.5 is 50% more each year; nodes are added as needed"},
                planning.demand_growth_per_year, {-0.9, 10});
}

}  // namespace

void describe(Fields& fields, PlanningSettings& planning) {
  describe_search(fields, planning);
  describe_software(fields, planning);
  describe_risk(fields, planning);
  describe_money(fields, planning);
}

void expand_planning(Json& value, Place& /*place*/) {
  for (const auto& [list, key] : {std::pair{"nodes", "node"}, {"fabrics", "fabric"}}) {
    if (!value.contains(list) || !value[list].is_array()) continue;
    for (Json& item : value[list]) {
      if (!item.contains(key)) item = Json{{key, item}};
    }
  }
}

}  // namespace moesim
