#include "sim/scenario/placement_settings.hpp"

#include <nlohmann/json.hpp>
#include <set>

namespace moesim {
namespace {

constexpr std::array<Choice<PlacementPolicy>, 4> kPlacementPolicies{{
    {"contiguous", "Each rank holds a run of experts", PlacementPolicy::kContiguous},
    {"round_robin", "Experts are dealt to the ranks in turn", PlacementPolicy::kRoundRobin},
    {"balanced", "By load, with copies of the hottest", PlacementPolicy::kBalanced},
    {"file", "As a physical_to_logical_map file says; its path may stand here",
     PlacementPolicy::kFile},
}};

}  // namespace

void describe(Fields& fields, Rebalancing& rebalancing) {
  fields.integer({"interval_steps", "Steps between rebalances"}, rebalancing.interval_steps,
                 {1, 1e9});
  if (fields.reading()) {
    rebalancing.window_steps = std::min(rebalancing.window_steps, rebalancing.interval_steps);
  }
  fields.integer({"window_steps", "The last steps, whose load it balances"},
                 rebalancing.window_steps, {1, 1e9});
  fields.check(rebalancing.window_steps <= rebalancing.interval_steps, "window_steps",
               "is longer than \"interval_steps\"; shorten it");
}

int Fp8Experts::count() const {
  return hottest + static_cast<int>(std::set(experts.begin(), experts.end()).size());
}

void describe(Fields& fields, Fp8Experts& fp8) {
  fields.integer({"hottest", "This many of each layer's hottest experts"}, fp8.hottest);
  fields.integers({"experts", "And these, in every layer"}, fp8.experts);
  fields.check(fp8.hottest > 0 || !fp8.experts.empty(), "hottest",
               "is missing; give it, or list \"experts\"");
}

void describe(Fields& fields, Residency& residency) {
  static constexpr std::array<Choice<OnMiss>, 2> kOnMiss{{
      {"wait", "The step waits for the load", OnMiss::kWait},
      {"stand_in", "The token's next-best resident expert serves it meanwhile", OnMiss::kStandIn},
  }};
  fields.integer(required("experts", "Of each layer, how many fit in GPU memory"),
                 residency.experts, {1, 1e6});
  fields.choice({"source", "Where the others load from"}, residency.source, kStorages);
  fields.choice({"on_miss", "What a token does whose expert is not there"}, residency.on_miss,
                kOnMiss);
}

void describe(Fields& fields, PlacementSettings& placement) {
  static constexpr std::array<Choice<Sharding>, 2> kShardings{{
      {"reduce_activations", "Each slice computes its columns, and the outputs are summed",
       Sharding::kReduceActivations},
      {"gather_weights", "The slices are all-gathered for each use", Sharding::kGatherWeights},
  }};
  fields.path({"file", "A placement as SGLang and moesim place write it"}, placement.file);
  if (!placement.file.empty()) placement.policy = PlacementPolicy::kFile;
  fields.choice({"policy", "Which rank holds which expert"}, placement.policy, kPlacementPolicies);
  fields.check((placement.policy == PlacementPolicy::kFile) == !placement.file.empty(), "file",
               R"(goes with "policy": "file" and no other; give both or neither)");
  fields.integer({"redundant_experts", "Extra copies in each layer"}, placement.redundant_experts,
                 {0, 16384});
  fields.path(
      {"counts", "Balance for these counts, which may be stale, not for the run's own load"},
      placement.counts);
  fields.check(placement.counts.empty() || placement.policy == PlacementPolicy::kBalanced, "counts",
               R"(needs "policy": "balanced"; set that, or remove it)");
  if (fields.present("groups_within_nodes", placement.groups_within_nodes.has_value())) {
    bool within = placement.groups_within_nodes.value_or(false);
    fields.flag({"groups_within_nodes",
                 "When balancing, keep each of the model's expert groups in "
                 "one node. Default: under DeepEP, where they divide evenly"},
                within);
    placement.groups_within_nodes = within;
    fields.check(
        placement.policy == PlacementPolicy::kBalanced || fields.present("rebalance", false),
        "groups_within_nodes", R"(needs "policy": "balanced" or "rebalance")");
  }
  fields.object({"rebalance", "Balance again while serving"}, placement.rebalance);
  fields.choice({"sharding", "How an expert cut over tp x dp / ep GPUs runs"}, placement.sharding,
                kShardings);
  fields.integer({"group_gpus",
                  "GPUs that share the tokens sent to any of their experts. Default: "
                  "those of one expert"},
                 placement.group_gpus, {1, 1024});
  fields.object({"fp8_experts", "Experts kept in FP8 while the rest have 16 bits"},
                placement.fp8_experts);
  fields.object({"residency", "Keep only some experts in GPU memory"}, placement.residency);
}

void expand_placement(Json& value, Place& place) {
  if (value.is_string()) value = Json{{"policy", value}};
  if (!value.is_object()) return;
  if (value.contains("base")) {  // a bare name becomes "base" when a key below it is set
    if (!value.contains("policy")) value["policy"] = value["base"];
    value.erase("base");
  }
  if (!value.contains("policy") || !value["policy"].is_string()) return;
  const std::string policy = value["policy"];
  for (const auto& row : kPlacementPolicies) {
    if (row.name == policy) return;
  }
  std::error_code ignored;
  if (!policy.ends_with(".json") && !std::filesystem::exists(place.resolve(policy), ignored))
    return;
  value["file"] = policy;
  value["policy"] = "file";
}

}  // namespace moesim
