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

namespace {

void describe_dtypes(Fields& fields, Key key, std::vector<Dtype>& dtypes,
                     std::span<const Choice<Dtype>> table) {
  std::vector<std::string> names;
  names.reserve(dtypes.size());
  for (const Dtype dtype : dtypes) names.emplace_back(name_of(table, dtype));
  fields.texts(key, names);

  std::vector<std::string_view> known;
  for (const Choice<Dtype>& row : table) known.push_back(row.name);
  dtypes.clear();
  for (const std::string& name : names) {
    const auto found = std::ranges::find(table, name, &Choice<Dtype>::name);
    fields.check(found != table.end(), key.name,
                 fmt::format("\"{}\" is unknown; {}", name, suggest(name, known)));
    dtypes.push_back(found->value);
  }
}

void describe_search(Fields& fields, PlanningSettings& planning) {
  fields.list({"nodes",
               "For plan: node types. Default: the cluster's and, if owned, the HGX A100, H100, "
               "H200 and B200"},
              planning.nodes);
  fields.list({"fabrics", "For plan. Default: the cluster's and, if owned, ib-hdr and ib-ndr"},
              planning.fabrics);
  fields.integer({"max_gpus", "For plan: the largest cluster"}, planning.max_gpus, {1, 4096});
  describe_dtypes(
      fields,
      {"weight_dtypes", "For plan. Default: the deployment's, or else the checkpoint's and FP8"},
      planning.weight_dtypes, kDtypes);
  describe_dtypes(fields, {"kv_dtypes", "The same, for the KV cache"}, planning.kv_dtypes,
                  kKvDtypes);
  fields.integers(
      {"max_batch_tokens", "Those to try. Default: the deployment's, or else 2048 and 8192"},
      planning.max_batch_tokens, {1, 1 << 22});
  fields.integers({"max_batch_requests", "Those to try. Default: the deployment's"},
                  planning.max_batch_requests, {1, 1 << 20});
  fields.integers(
      {"redundant_experts",
       "Those to try. Default: the placement given, or else none and one for each rank"},
      planning.redundant_experts, {0, 16384});
  fields.flag({"split_prefill", "Also try separate prefill and decode pools"},
              planning.split_prefill);
  fields.integer(
      {"attempts", "A search ends after this many candidates in a row fail to do better"},
      planning.attempts, {1, 1e6});
  fields.integer({"seeds", "Seeds that a result is repeated with"}, planning.seeds, {2, 100});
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
  fields.number({"api_usd_per_million_input_tokens", "An API's price, to weigh against"},
                planning.api_usd_per_million_input_tokens, kPrice);
  fields.number({"api_usd_per_million_output_tokens", "The same, for output"},
                planning.api_usd_per_million_output_tokens, kPrice);
}

}  // namespace

void describe(Fields& fields, PlanningSettings& planning) {
  describe_search(fields, planning);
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
