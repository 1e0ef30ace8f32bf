#include "planning/launch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "planning/launch_template.hpp"
#include "sim/policies/tables.hpp"
#include "sim/scenario/layout.hpp"

namespace moesim {
namespace {

using detail::PoolSetup;

constexpr int kRouterPort = 7000;

// Where a replica listens.
struct Endpoint {
  int host = 0;
  int port = 0;
};

struct PlacedPool {
  const Pool* pool;
  Launch launch;
  std::vector<Endpoint> endpoints = {};
};

// Gives the pool's replicas GPUs from `next` on, counted over the hosts from `first_host`. Returns
// the first GPU that is still free.
int place_servers(const PoolSetup& setup, int first_host, int next, PlacedPool& placed) {
  const int host_gpus = setup.node.host_gpus();
  const int hosts = setup.hosts();
  std::vector<int> gpus(setup.pool.replica_gpus() / hosts);
  for (int replica = 0; replica < setup.pool.replicas; ++replica) {
    next = next_start(next, setup.pool.replica_gpus(), host_gpus);
    std::iota(gpus.begin(), gpus.end(), next % host_gpus);
    const Endpoint head{first_host + next / host_gpus,
                        detail::kFirstPort + detail::kPortsOfGpu * gpus[0]};
    placed.endpoints.push_back(head);
    const bool from_head = setup.release.starts_from_head;
    std::vector<std::string> all(hosts);
    for (int rank = 0; rank < hosts; ++rank) all[rank] = fmt::format("$HOST{}", head.host + rank);
    for (int rank = 0; rank < (from_head ? 1 : hosts); ++rank) {
      std::string variables =
          fmt::format("HOST={} GPUS={} PORT={}", all[rank], fmt::join(gpus, ","), head.port);
      if (hosts > 1) {
        variables += from_head ? fmt::format(" HOSTS={}", fmt::join(all, ","))
                               : fmt::format(" HEAD={} NODE_RANK={}", all[0], rank);
      }
      placed.launch.servers.push_back({replica, head.host + rank, variables});
    }
    next += hosts > 1 ? hosts * host_gpus : setup.pool.replica_gpus();
  }
  return next;
}

// Pools on the cluster's own nodes share hosts, with the larger replicas first, which leaves no
// gaps.
void place_pools(const Scenario& scenario, std::vector<PlacedPool>& pools) {
  std::vector<PlacedPool*> order;
  order.reserve(pools.size());
  for (PlacedPool& each : pools) order.push_back(&each);
  std::ranges::stable_sort(order, {}, [](const PlacedPool* each) {
    return std::pair{each->pool->node.has_value(), -each->pool->replica_gpus()};
  });
  int first_host = 0;
  int next = 0;
  int host_gpus = scenario.cluster.node.host_gpus();
  for (PlacedPool* each : order) {
    const PoolSetup setup(scenario, *each->pool);
    if (each->pool->node) first_host += ceil_div(std::exchange(next, 0), host_gpus);
    host_gpus = setup.node.host_gpus();
    next = place_servers(setup, first_host, next, *each);
  }
}

// The routers have no policy that counts queued tokens; the nearest takes the lighter of two.
std::string_view router_policy(Balancer balancer) {
  if (balancer == Balancer::kRoundRobin) return "round_robin";
  if (balancer == Balancer::kRandom) return "random";
  const std::string_view name = name_of(detail::balancing_policies(), balancer);
  const bool follows_prefixes =
      name == "cache_aware" || name == "sticky" || name == "weighted_score" || name == "kv_cost";
  return follows_prefixes ? "cache_aware" : "power_of_two";
}

// Empty if none is needed, or if the release has none.
std::string router_command(const Deployment& deployment, const std::vector<PlacedPool>& pools) {
  const auto text_of = [&](std::string_view name) {
    const detail::Templates& all = detail::engine_release(deployment).router;
    const auto found = std::ranges::find(all, name, &detail::Templates::value_type::first);
    return found == all.end() ? std::string() : found->second;
  };
  if (pools.size() == 1 && (deployment.pool.replicas == 1 || deployment.phase != Phase::kBoth))
    return {};
  detail::Placeholders values{{"port", fmt::to_string(kRouterPort)},
                              {"policy", std::string(router_policy(deployment.load_balancer))}};
  for (const auto& [pool, launch, endpoints] : pools) {
    std::vector<std::string> servers;
    servers.reserve(endpoints.size());
    for (const auto& [host, port] : endpoints) {
      servers.push_back(detail::fill_template(
          text_of(launch.pool), {{"server", fmt::format("$HOST{}:{}", host, port)},
                                 {"side_port", fmt::to_string(port + detail::kSidePortOffset)}}));
    }
    values[launch.pool] = fmt::format("{}", fmt::join(servers, " \\\n  "));
    values[launch.pool + "_replicas"] = fmt::to_string(launch.replicas);
  }
  return detail::fill_template(text_of(pools.size() > 1 ? "split" : "replicas"), values);
}

Warnings settings_without_flags(const Scenario& scenario) {
  const Deployment& deployment = scenario.deployment;
  const detail::EngineRelease& release = detail::engine_release(deployment);
  const PlacementSettings& placement = scenario.placement;
  Warnings left_out;
  for (const auto& each : detail::pools_of(deployment)) {
    for (const detail::EngineFeature& feature : detail::engine_features()) {
      if (feature.lacking == detail::Lacking::kLeftOut && feature.wanted({scenario, *each.pool}) &&
          !detail::has_feature(release, feature.name)) {
        warn_once(left_out, std::string(feature.text));
      }
    }
  }
  const Dtype weights = deployment.weight_dtype.value_or(weight_dtype(scenario.model));
  for (const auto& [given, name] :
       {std::pair{deployment.batching != release.batching, "deployment.batching"},
        {deployment.trim_windows != release.trim_windows, "deployment.trim_windows"},
        {weights != Dtype::kFp8 && weights != weight_dtype(scenario.model),
         "deployment.weight_dtype (use such a checkpoint)"},
        {placement.policy == PlacementPolicy::kFile || placement.fp8_experts ||
             placement.residency || placement.group_gpus,
         "placement"},
        {scenario.capacity.has_value(), "capacity"},
        {router_policy(deployment.load_balancer) == "cache_aware" &&
             deployment.load_balancer != Balancer::kCacheAware,
         "deployment.load_balancer (the router's cache_aware stands in)"},
        {deployment.pool.autoscaling.has_value(), "deployment.autoscaling"},
        {to_json_text(scenario.controls) != to_json_text(Controls{}), "controls"}}) {
    if (given) left_out.emplace_back(name);
  }
  return left_out;
}

}  // namespace

std::vector<Launch> launch_commands(const Scenario& scenario, Warnings& warnings) {
  const Deployment& deployment = scenario.deployment;
  if (std::string unknown = detail::unknown_release_warning(deployment); !unknown.empty())
    warn_once(warnings, unknown);
  if (const Warnings left_out = settings_without_flags(scenario); !left_out.empty()) {
    warnings.push_back(fmt::format("The launch flags leave out {}.", fmt::join(left_out, ", ")));
  }
  std::vector<PlacedPool> pools;
  const auto listed = detail::pools_of(deployment);
  for (auto each = listed.rbegin(); each != listed.rend(); ++each) {  // as a request meets them
    const PoolSetup setup(scenario, *each->pool);
    pools.push_back({each->pool,
                     {std::string(each->role == Role::kDecode ? "decode" : each->name),
                      each->pool->replicas, setup.hosts(), detail::pool_command(setup)}});
  }
  place_pools(scenario, pools);
  pools.back().launch.router = router_command(deployment, pools);
  std::vector<Launch> launches(pools.size());
  std::ranges::transform(pools, launches.begin(), &PlacedPool::launch);
  return launches;
}

void describe(Fields& fields, LaunchServer& server) {
  fields.integer({"replica", "Counted from 0 in its pool"}, server.replica);
  fields.integer({"host", "Where it runs: 0 is HOST0"}, server.host);
  fields.text({"variables", "To set first; they read the addresses HOST0, HOST1 and so on"},
              server.variables);
}

void describe(Fields& fields, Launch& launch) {
  fields.text({"pool", "main, prefill or decode"}, launch.pool);
  fields.integer({"replicas", "Start this many"}, launch.replicas);
  fields.integer({"nodes", "Hosts, of each replica"}, launch.nodes);
  fields.text({"command",
               "For each server; it reads MODEL, that server's variables and, with a separate "
               "drafter, DRAFT_MODEL"},
              launch.command);
  fields.list({"servers", "Each run of the command"}, launch.servers);
  if (fields.present("router", !launch.router.empty()))
    fields.text({"router", "To start last; clients use its port"}, launch.router);
}

}  // namespace moesim
