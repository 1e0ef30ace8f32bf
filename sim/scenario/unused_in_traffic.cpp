// Keys of the workload, and of what serves it, that have no effect.

#include <algorithm>

#include "sim/policies/tables.hpp"
#include "sim/scenario/engine_release.hpp"
#include "sim/scenario/unused_key_rules.hpp"

namespace moesim::detail {
namespace {

bool is_fixed_at(const Length& length, double value) {
  return length.kind == Length::Kind::kFixed && length.parameters[0] == value;
}

bool same_length(const Length& a, const Length& b) { return to_json_text(a) == to_json_text(b); }

}  // namespace

void find_unused_in_phase(const Result& result, UnusedKeys& unused) {
  const Scenario& scenario = result.scenario;
  const Deployment& deployment = scenario.deployment;
  const EngineRelease& rules = engine_release(deployment);
  const bool replies = any_class(scenario, [](const RequestClass& each) {
    return !is_fixed_at(each.output_tokens, 1) &&
           !same_length(each.output_tokens, RequestShape{}.output_tokens);
  });
  unused.when(deployment.phase == Phase::kPrefill,
              "in the prefill phase a request ends at its first token",
              {{replies, "workload.output_tokens"},
               {deployment.stream_interval != 1, "deployment.stream_interval"},
               {scenario.routing.narrowing.has_value(), "routing.narrowing"},
               {limits_latency(scenario.slo, "tpot"), "slo.tpot_*"},
               {limits_latency(scenario.slo, "itl"), "slo.itl_*"}});
  unused.when(deployment.phase == Phase::kDecode && result.requests.preemptions == 0,
              "in the decode phase prompts arrive already cached",
              {{deployment.chunked_prefill != rules.chunked_prefill, "deployment.chunked_prefill"},
               {deployment.graphs_with_prompts != rules.graphs_with_prompts,
                "deployment.graphs_with_prompts"}});
  unused.when(!scenario.model.vision && deployment.graphs_with_prompts &&
                  every_pool(scenario, [](const Pool& pool) { return pool.graph_max_tokens == 0; }),
              "graph_max_tokens is 0",
              {{!rules.graphs_with_prompts, "deployment.graphs_with_prompts"}});
  if (const auto& cold = deployment.cold_start) {
    unused.when(cold->router_warmup_ms == 0, "router_warmup_ms is 0",
                {{cold->warm_when_idle, "deployment.cold_start.warm_when_idle"}});
  }
}

void find_unused_in_prefixes(const Result& result, UnusedKeys& unused) {
  const Scenario& scenario = result.scenario;
  const Deployment& deployment = scenario.deployment;
  if (scenario.model.vision) return;
  const bool cache_aware = deployment.load_balancer == Balancer::kCacheAware;
  unused.when(!deployment.prefix_cache, "deployment.prefix_cache is false",
              {{cache_aware, "deployment.load_balancer cache_aware"},
               {any_class(scenario,
                          [](const RequestClass& each) {
                            return each.system_prompts > 1 && each.system_prompt_tokens > 0;
                          }),
                "workload.system_prompts"}});
  const bool shares = scenario.workload.trace.empty()
                          ? any_class(scenario,
                                      [](const RequestClass& each) {
                                        return each.conversation || each.system_prompt_tokens > 0;
                                      })
                          : result.tokens.cached > 0;
  unused.when(deployment.prefix_cache && !shares, "no requests share a prefix",
              {{cache_aware, "deployment.load_balancer cache_aware"}});
}

void find_unused_in_balancer(const Deployment& deployment, UnusedKeys& unused) {
  const auto uses = [&](std::string_view name) {
    const auto named = [&](Balancer each) { return name_of(balancing_policies(), each) == name; };
    return named(deployment.load_balancer) ||
           (deployment.dp_balancer && named(*deployment.dp_balancer));
  };
  const BalancerSettings usual;
  const BalancerSettings given = deployment.balancer.value_or(usual);
  unused.when(!uses("weighted_score"), "the load_balancer is not weighted_score",
              {{given.prefix_weight != usual.prefix_weight, "deployment.balancer.prefix_weight"},
               {given.queue_weight != usual.queue_weight, "deployment.balancer.queue_weight"},
               {given.kv_weight != usual.kv_weight, "deployment.balancer.kv_weight"}});
  unused.when(
      !uses("kv_cost"), "the load_balancer is not kv_cost",
      {{given.overlap_weight != usual.overlap_weight, "deployment.balancer.overlap_weight"}});
  unused.when(!uses("weighted_score") && !uses("kv_cost") && !uses("cache_aware"),
              "the load_balancer knows nothing of caches",
              {{given.cache_refresh_s > 0, "deployment.balancer.cache_refresh_s"}});
}

void find_unused_in_offload(const Result& result, UnusedKeys& unused) {
  const Scenario& scenario = result.scenario;
  const KvOffload usual;
  const KvOffload given = scenario.deployment.kv_offload.value_or(usual);
  unused.when(
      given.host_gb == 0, "deployment.kv_offload.host_gb is 0",
      {{given.host_latency_ms != usual.host_latency_ms, "deployment.kv_offload.host_latency_ms"},
       {given.layerwise.has_value(), "deployment.kv_offload.layerwise"}});
  unused.when(
      given.ssd_gb == 0, "deployment.kv_offload.ssd_gb is 0",
      {{given.ssd_latency_ms != usual.ssd_latency_ms, "deployment.kv_offload.ssd_latency_ms"}});
  unused.when(
      given.store_gb == 0, "deployment.kv_offload.store_gb is 0",
      {{given.store_latency_ms != usual.store_latency_ms, "deployment.kv_offload.store_latency_ms"},
       {given.store_gb_per_s != usual.store_gb_per_s, "deployment.kv_offload.store_gb_per_s"}});
  unused.when(given.host_gb + given.ssd_gb == 0, "no tier of KV is on the nodes",
              {{given.shared_in_node, "deployment.kv_offload.shared_in_node"}});
  const auto hit = [](const KvTierResult& tier) {
    return tier.name != "gpu" && tier.loaded_gb > 0;
  };
  unused.when(std::ranges::none_of(result.kv_tiers, hit), "nothing was loaded back in this run",
              {{given.any(), "deployment.kv_offload, but for its cost,"}});
  unused.when(!scenario.cost.rent_usd_per_gpu_hour && !scenario.cost.mix,
              "every node is owned; see cost.mix",
              {{!every_pool(scenario,
                            [](const Pool& pool) {
                              return !pool.autoscaling ||
                                     pool.autoscaling->node_delay_s == Autoscaling{}.node_delay_s;
                            }),
                "autoscaling.node_delay_s"}});
}

void find_unused_in_workload(const Scenario& scenario, UnusedKeys& unused) {
  const Workload& workload = scenario.workload;
  const auto overridden = [&](Length RequestShape::*length) {
    return !scenario.model.vision && !same_length(workload.*length, RequestShape{}.*length) &&
           !any_class(scenario, [&](const RequestClass& each) {
             return same_length(each.*length, workload.*length);
           });
  };
  unused.when(!workload.classes.empty(), "every class gives its own",
              {{overridden(&RequestShape::input_tokens), "workload.input_tokens"},
               {overridden(&RequestShape::output_tokens), "workload.output_tokens"}});
  unused.when(
      !any_class(scenario, [](const RequestClass& each) { return each.system_prompt_tokens > 0; }),
      "system_prompt_tokens is 0",
      {{any_class(scenario, [](const RequestClass& each) { return each.system_prompts > 1; }),
        "workload.system_prompts"}});
  unused.when(!any_class(scenario,
                         [](const RequestClass& each) {
                           return each.conversation && !is_fixed_at(each.conversation->turns, 1);
                         }),
              "no conversation has a second turn",
              {{any_class(scenario,
                          [](const RequestClass& each) {
                            return each.conversation &&
                                   !is_fixed_at(each.conversation->think_time_s, 0);
                          }),
                "workload.conversation.think_time_s"}});
  unused.when(!workload.trace_format.columns.request_class.empty(),
              "the trace gives each request's class",
              {{any_class(scenario, [](const RequestClass& each) { return each.share != 1; }),
                "workload.classes.share"},
               {!workload.mix_changes.empty(), "workload.mix_changes"}});
  const Priority first = workload.all_classes()[0].priority;
  unused.when(
      !any_class(scenario, [&](const RequestClass& each) { return each.priority != first; }),
      "every request has the same priority",
      {{scenario.controls.priority_tiers && !scenario.controls.spare_capacity_fill,
        "controls.priority_tiers"}});
  unused.when(!any_class(scenario,
                         [](const RequestClass& each) { return each.priority == Priority::kLow; }),
              "no request has low priority",
              {{scenario.controls.spare_capacity_fill, "controls.spare_capacity_fill"}});
}

}  // namespace moesim::detail
