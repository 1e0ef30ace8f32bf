#include "planning/import/hardware_choice.hpp"

#include <fmt/core.h>

#include <cmath>

#include "sim/scenario/launch_check.hpp"
#include "sim/scenario/layout.hpp"
#include "sim/scenario/logged_capacity.hpp"

namespace moesim::detail {
namespace {

Scenario resolve_imported(const Json& document) {
  try {
    return resolve(from_json<Scenario>(document, Place{}));
  } catch (const InputError& error) {
    throw InputError(fmt::format(
        "the files give a scenario that cannot run; mend it with --set. {}", error.what()));
  }
}

Scenario on_enough_nodes(Json& document) {
  constexpr int kPlenty = 512;
  if (document["cluster"].contains("nodes")) return resolve_imported(document);
  Json roomy = document;
  roomy["cluster"]["nodes"] = kPlenty;
  document["cluster"]["nodes"] = site_replicas(resolve_imported(roomy)).parts[0].nodes;
  return resolve_imported(document);
}

// Returns the largest correction, as a share of the GPU's memory.
double take_logged_capacity(const std::vector<ImportedPool>& pools, const Scenario& resolved,
                            Json& document) {
  double largest = 0;
  const auto listed = pools_of(resolved.deployment);
  for (std::size_t i = 0; i < std::min(pools.size(), listed.size()); ++i) {
    const Pool& pool = *listed[i].pool;
    const std::optional<std::int64_t>& logged = pools[i].server.kv_tokens;
    if (!logged ||
        (pool.max_kv_tokens && *logged + resolved.deployment.block_tokens > *pool.max_kv_tokens))
      continue;
    const double extra = extra_kv_gb(resolved, pool, *logged);
    (i == 0 ? document["deployment"] : document["deployment"]["prefill"])
        .emplace("extra_kv_gb", Json(extra));
    largest = std::max(largest, std::abs(extra) / resolved.node_of(pool).gpu.memory_gb);
  }
  return largest;
}

std::vector<const char*> usual_nodes(const Json& deployment) {
  const Json exchange = deployment.value("all_to_all", Json());
  if (deployment["engine"] == "atom" || exchange == "mori") return {"mi355x"};
  if (deployment.value("weight_dtype", Json()) == "nvfp4")
    return {"hgx-b200", "hgx-b300", "gb200-nvl72", "gb300-nvl72"};
  return {"hgx-h100", "hgx-h200", "hgx-b200", "hgx-b300", "gb200-nvl72", "gb300-nvl72"};
}

// The first on which it starts, or the one that comes nearest to a logged capacity.
std::string likeliest_node(const std::vector<ImportedPool>& pools, const Json& document) {
  const std::vector<const char*> nodes = usual_nodes(document["deployment"]);
  return std::ranges::min(nodes, {}, [&](const char* node) -> double {
    Json tried = document;
    tried["cluster"]["node"] = node;
    try {
      const Scenario resolved = on_enough_nodes(tried);
      return take_logged_capacity(pools, resolved, tried) +
             (check_launch(resolved).possible ? 0 : 1);
    } catch (const InputError&) {
      return INFINITY;
    }
  });
}

// The flags size host memory by the GPU. A prefill pool's is the one that saves work.
void add_offload(const std::vector<ImportedPool>& pools, Json& document) {
  if (!pools.back().has("kv_in_host")) return;
  const Scenario scenario = resolve_imported(document);
  const Pool& pool =
      scenario.deployment.prefill ? *scenario.deployment.prefill : scenario.deployment.pool;
  Json keys = offload_keys(pools.back(), pool, scenario.node_of(pool));
  if (keys.is_null()) return;
  keys.update(document["deployment"].value("kv_offload", Json::object()));
  document["deployment"]["kv_offload"] = keys;
}

}  // namespace

Scenario settle_hardware(const std::vector<ImportedPool>& pools, Json& document,
                         Warnings& warnings) {
  constexpr double kSuspect = 0.1;  // a judgement
  if (!document["cluster"].is_object() || !document["deployment"].is_object())
    return resolve_imported(document);
  if (!document["cluster"].contains("node")) {
    const std::string node = likeliest_node(pools, document);
    document["cluster"]["node"] = node;
    warnings.push_back(
        fmt::format("The files do not name the GPUs, so {} is assumed. Set cluster.node.", node));
  }
  if (const double share = take_logged_capacity(pools, on_enough_nodes(document), document);
      share > kSuspect) {
    warnings.push_back(
        fmt::format("The logged KV capacity is {:.0f}% of the GPU's memory away from moesim's "
                    "estimate. It is taken, but check the node, the model and its format.",
                    100 * share));
  }
  add_offload(pools, document);
  return resolve_imported(document);
}

}  // namespace moesim::detail
