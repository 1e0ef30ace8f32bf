#include "sim/scenario/inheritance.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "hardware/node_changes.hpp"
#include "sim/scenario/scenario.hpp"

namespace moesim::detail {
namespace {

using KeyList = std::vector<std::string>;

Json::json_pointer pointer_to(std::string key) {
  std::ranges::replace(key, '.', '/');
  return Json::json_pointer("/" + key);
}

// Null if the document lacks it.
Json value_at(const Json& document, const std::string& key) {
  return document.contains(pointer_to(key)) ? document[pointer_to(key)] : Json();
}

void erase_key(Json& document, const std::string& key) {
  const Json::json_pointer pointer = pointer_to(key);
  if (document.contains(pointer)) document[pointer.parent_pointer()].erase(pointer.back());
}

bool is_within(std::string_view key, std::string_view part) {
  return key.starts_with(part) && (key.size() == part.size() || key[part.size()] == '.');
}

bool any_changed(const KeyList& keys, const ChangedKeys& changed) {
  return std::ranges::any_of(keys, [&](const std::string& key) {
    return std::ranges::any_of(changed, [&](const std::string& other) {
      return is_within(key, other) || is_within(other, key);
    });
  });
}

void add_changed_keys(const Json& changes, const std::string& key, ChangedKeys& keys) {
  if (!changes.is_object() || changes.contains("base")) return keys.push_back(key);
  for (const auto& member : changes.items())
    add_changed_keys(member.value(), key + "." + member.key(), keys);
}

// Keys whose defaults are worked out together, and the keys that they follow from.
struct Derivation {
  KeyList keys;
  KeyList from;
};

void add_pool_derivations(const std::string& pool, std::vector<Derivation>& all) {
  all.push_back({{pool + ".profile"},
                 {"deployment.engine", "deployment.engine_version", "cluster.node",
                  "deployment.prefill.node"}});
  for (const char* key : {".all_to_all", ".max_batch_tokens", ".max_batch_requests",
                          ".graph_max_tokens", ".prompt_graph_max_tokens", ".memory_fraction"})
    all.push_back({{pool + key}, {"model", "cluster", "deployment", "placement"}});
  all.push_back({{pool + ".replicas", pool + ".tp", pool + ".dp", pool + ".ep", pool + ".pp"},
                 {"model", "cluster", "deployment.engine", "deployment.engine_version",
                  "deployment.weight_dtype", "deployment.kv_dtype", "deployment.prefill.node"}});
}

std::vector<Derivation> derivations_of(const Json& written) {
  std::vector<Derivation> all{
      {{"name"}, {"model", "cluster", "deployment", "placement"}},
      {{"model.experts.groups_per_token"}, {"model.experts.groups"}},
      {{"deployment.weight_dtype"}, {"model"}},
      {{"deployment.kv_dtype"}, {"model"}},
      {{"deployment.engine_version"}, {"deployment.engine"}},
      {{"deployment.block_tokens"}, {"model", "deployment.engine", "deployment.engine_version"}},
      {{"deployment.dp_balancer"}, {"model", "cluster", "deployment"}},
      {{"deployment.router.tflops"}, {"deployment.router.location"}},
      {{"deployment.router.memory_gb_per_s"}, {"deployment.router.location"}},
      {{"routing.load_curves", "routing.load_cv", "routing.reuse", "routing.stickiness",
        "routing.favourite_tokens"},
       {"model", "routing.source", "routing.layer_spread", "routing.cold_tail"}},
      {{"routing.load_cv"}, {"model"}},
      {{"placement.redundant_experts"}, {"placement.file", "placement.policy"}},
      {{"placement.rebalance.window_steps"}, {"placement.rebalance.interval_steps"}},
      {{"workload.requests"}, {"workload.concurrency", "workload.duration_s", "workload.trace"}},
      {{"workload.burstiness"}, {"workload.rate_per_s"}},
      {{"workload.time_scale"}, {"workload.rate_per_s", "workload.concurrency"}},
      {{"workload.daily_cycle.peak_s"}, {"workload.daily_cycle.period_s"}}};
  for (const char* name : {"batching", "chunked_prefill", "graphs_with_prompts",
                           "overlap_scheduling", "prefix_cache", "trim_windows"}) {
    all.push_back(
        {{fmt::format("deployment.{}", name)}, {"deployment.engine", "deployment.engine_version"}});
  }
  for (const char* pool : {"deployment", "deployment.prefill"}) add_pool_derivations(pool, all);
  const std::size_t classes = value_at(written, "workload.classes").size();
  for (const char* name : {"domain", "priority", "input_tokens", "output_tokens",
                           "system_prompt_tokens", "system_prompts", "conversation"}) {
    const std::string shared = fmt::format("workload.{}", name);
    all.push_back({{shared}, {"model", "workload.trace"}});
    for (std::size_t i = 0; i < classes; ++i) {
      all.push_back(
          {{fmt::format("workload.classes.{}.{}", i, name)}, {shared, "model", "workload.trace"}});
    }
  }
  return all;
}

// Empty if it cannot be resolved.
std::string resolved_text(const Json& document, const Place& place) {
  try {
    return to_json_text(resolve(from_json<Scenario>(document, place)));
  } catch (const InputError&) {
    return {};
  }
}

// `moesim plan` names its answer after the hardware, such as "2 x hgx-h100".
bool is_named_by_plan(const Json& written) {
  const Json node = value_at(written, "cluster.node.name");
  return node.is_string() && value_at(written, "name") ==
                                 fmt::format("{} x {}", value_at(written, "cluster.nodes").dump(),
                                             node.get<std::string>());
}

bool gpu_differs(const Json& before, const Json& after, const Place& place) {
  const Json old_node = value_at(before, "cluster.node");
  const Json new_node = value_at(after, "cluster.node");
  return !old_node.is_null() && old_node != new_node &&
         gpu_name_in(old_node, place) != gpu_name_in(new_node, place);
}

bool engine_differs(const Json& before, const Json& after, const Place& /*place*/) {
  const auto engine = [](const Json& document) {
    const Json given = value_at(document, "deployment.engine");
    return given.is_null() ? Json(name_of(kEngines, Deployment{}.engine)) : given;
  };
  return engine(before) != engine(after);
}

}  // namespace

ChangedKeys keys_changed_by(const Json& changes) {
  ChangedKeys keys;
  for (const auto& part : changes.items()) add_changed_keys(part.value(), part.key(), keys);
  return keys;
}

void forget_derived_values(Json& document, const Json& written, const ChangedKeys& changed,
                           const Place& place) {
  if (is_named_by_plan(written) && any_changed({"cluster"}, changed) &&
      !any_changed({"name"}, changed)) {
    document.erase("name");
  }
  const std::string whole = changed.empty() ? "" : resolved_text(written, place);
  if (whole.empty()) return;
  for (const auto& [keys, from] : derivations_of(written)) {
    if (value_at(written, keys[0]).is_null() || !any_changed(from, changed) ||
        any_changed(keys, changed)) {
      continue;
    }
    Json without = written;
    for (const std::string& key : keys) erase_key(without, key);
    if (resolved_text(without, place) != whole) continue;
    for (const std::string& key : keys) erase_key(document, key);
  }
  note_carried_over(Json(document), document, {}, place);  // drops those that were forgotten
}

void note_carried_over(const Json& before, Json& after, const ChangedKeys& changed,
                       const Place& place) {
  using Differs = bool (*)(const Json&, const Json&, const Place&);
  static constexpr std::array<std::pair<const char*, Differs>, 6> kBound{{
      {"cost.rent_usd_per_gpu_hour", gpu_differs},
      {"planning.rent_usd_per_gpu_hour", gpu_differs},
      {"deployment.engine_version", engine_differs},
      {"deployment.moe_backend", engine_differs},
      {"deployment.memory_fraction", engine_differs},
      {"deployment.prefill.memory_fraction", engine_differs},
  }};
  if (any_changed({"carried_over"}, changed)) return;
  const Json earlier = value_at(before, "carried_over");
  Json keys = Json::array();
  for (const auto& [key, differs] : kBound) {
    if (value_at(after, key).is_null() || any_changed({key}, changed)) continue;
    if (std::count(earlier.begin(), earlier.end(), key) > 0 || differs(before, after, place))
      keys.push_back(key);
  }
  if (!keys.empty() || earlier.is_array()) after["carried_over"] = keys;
}

void prepare_nodes(Json& document, const ChangedKeys& changed, bool new_file) {
  for (const std::string key : {"cluster.node", "deployment.prefill.node"}) {
    const bool affected = std::ranges::any_of(changed, [&](const std::string& other) {
      return other == key + ".gpu" || other == key + ".gpu.name" || other == key + ".gpus" ||
             other == key + ".price" || other == key + ".price.usd";
    });
    Json node = value_at(document, key);
    if (!affected || node.is_null()) continue;
    // All that the command line changes is one layer, whose base is an object.
    if (node.is_string()) node = Json{{"base", node}};
    if (new_file || !value_at(node, "base").is_object()) node = Json{{"base", node}};
    document[pointer_to(key)] = node;
  }
}

void isolate_whole_parts(Json& changes) {
  const auto isolate = [&](const std::string& key, const KeyList& marks) {
    const Json part = value_at(changes, key);
    const auto has = [&](const std::string& mark) { return part.contains(mark); };
    if (!has("base") && std::ranges::all_of(marks, has))
      changes[pointer_to(key)] = Json{{"base", part}};
  };
  isolate("model", {"name", "layers", "hidden", "vocabulary", "attention"});
  isolate("model", {"name", "vision"});
  for (const char* gpu : {"cluster.node.gpu", "deployment.prefill.node.gpu"})
    isolate(gpu, {"name", "memory_gb", "memory_gb_per_s", "bf16_tflops"});
}

}  // namespace moesim::detail
