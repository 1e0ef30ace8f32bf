#include "sim/scenario/unused_keys.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "models/attention/kind.hpp"
#include "sim/evidence/evidence.hpp"
#include "sim/policies/tables.hpp"
#include "sim/scenario/engine_defaults.hpp"
#include "sim/scenario/engine_release.hpp"
#include "sim/scenario/layout.hpp"

namespace moesim::detail {
namespace {

// Gathers one sentence for each reason, naming every key that it applies to.
class UnusedKeys {
 public:
  struct Given {
    bool differs;  // from its default
    std::string_view key;
  };

  void when(bool holds, std::string_view reason, std::initializer_list<Given> keys) {
    if (!holds) return;
    std::string names;
    int count = 0;
    for (const Given& given : keys) {
      if (given.differs) names.append(count++ > 0 ? ", " : "").append(given.key);
    }
    if (count == 0) return;
    warnings.push_back(
        fmt::format("{} {} no effect: {}.", names, count > 1 ? "have" : "has", reason));
  }

  Warnings warnings;
};

template <class Test>
bool any_class(const Scenario& scenario, const Test& test) {
  return std::ranges::any_of(scenario.workload.all_classes(), test);
}

template <class Test>
bool every_pool(const Scenario& scenario, const Test& test) {
  return std::ranges::all_of(pools_of(scenario.deployment),
                             [&](const auto& each) { return test(*each.pool); });
}

bool is_fixed_at(const Length& length, double value) {
  return length.kind == Length::Kind::kFixed && length.parameters[0] == value;
}

bool same_length(const Length& a, const Length& b) { return to_json_text(a) == to_json_text(b); }

bool limits_latency(const Slo& slo, std::string_view latency) {
  return std::ranges::any_of(slo.limits,
                             [&](const auto& limit) { return limit.first.starts_with(latency); });
}

void find_unused_in_model(const Scenario& scenario, UnusedKeys& unused) {
  const Model& model = scenario.model;
  const Deployment& deployment = scenario.deployment;
  unused.when(!detail::needs_shape(model, "attention.window") && !model.vision,
              "no layer is sliding or chunked; see model.attention_pattern",
              {{model.attention.window > 0, "model.attention.window"},
               {model.local_attention.has_value(), "model.local_attention"},
               {deployment.trim_windows != engine_release(deployment).trim_windows,
                "deployment.trim_windows"}});
  unused.when(!detail::needs_shape(model, "linear_attention"),
              "no layer is linear; see model.attention_pattern",
              {{model.linear.key_heads > 0, "model.linear_attention"}});
  unused.when(!detail::needs_shape(model, "indexer"),
              "no layer is sparse; see model.attention_pattern",
              {{model.indexer.heads > 0, "model.indexer"}});
  unused.when(!detail::needs_shape(model, "compressed_attention"),
              "no layer is compressed; see model.attention_pattern",
              {{model.compressed.ratio > 0, "model.compressed_attention"}});
  unused.when(detail::count_layers(model, detail::kKdaAttention) == 0,
              "no layer is kda; see model.attention_pattern",
              {{model.linear.full_rank_gate, "model.linear_attention.full_rank_gate"}});
  unused.when(model.dense_layers() == 0, "no layer is dense; see model.first_dense_layers",
              {{model.dense_width > 0, "model.dense_width"}});
  unused.when(model.experts.shared_width == 0, "there is no shared expert",
              {{model.experts.shared_gate, "model.experts.shared_gate"}});
}

void find_unused_in_vision(const Scenario& scenario, UnusedKeys& unused) {
  const Deployment& deployment = scenario.deployment;
  const EngineRelease& rules = engine_release(deployment);
  const Locality& locality = scenario.routing.locality;
  unused.when(
      scenario.model.vision.has_value(), "a vision model takes an image in one pass",
      {{deployment.batching != rules.batching, "deployment.batching"},
       {deployment.chunked_prefill != rules.chunked_prefill, "deployment.chunked_prefill"},
       {deployment.graphs_with_prompts != rules.graphs_with_prompts,
        "deployment.graphs_with_prompts"},
       {deployment.block_tokens != rules.block_tokens, "deployment.block_tokens"},
       {!deployment.prefix_cache, "deployment.prefix_cache"},
       {deployment.trim_windows != rules.trim_windows, "deployment.trim_windows"},
       {deployment.stream_interval != 1, "deployment.stream_interval"},
       {deployment.load_balancer == Balancer::kCacheAware, "deployment.load_balancer cache_aware"},
       {locality.reuse != Locality{}.reuse && locality.reuse > 0, "routing.reuse"},
       {locality.favourite_tokens.has_value(), "routing.favourite_tokens"},
       {limits_latency(scenario.slo, "tpot"), "slo.tpot_*"},
       {limits_latency(scenario.slo, "itl"), "slo.itl_*"}});
}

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

void find_unused_in_release(const Scenario& scenario, bool searching, UnusedKeys& unused) {
  const Deployment& deployment = scenario.deployment;
  const EngineRelease& release = engine_release(deployment);
  const Pool& entry = *entry_pool(deployment).pool;
  const bool waits = deployment.prompt_wait_steps > 0;
  unused.when(release.prompt_wait == PromptWait::kNone,
              release.name() + " cannot hold prompts back",
              {{waits, "deployment.prompt_wait_steps"}});
  if (searching) return;
  unused.when(entry.phase != Phase::kBoth, "no pool has both prompts and decodes",
              {{waits, "deployment.prompt_wait_steps"}});
  unused.when(
      every_pool(scenario, [](const Pool& pool) { return pool.dp == 1; }), "dp is 1",
      {{deployment.dp_balancer.has_value(), "deployment.dp_balancer"},
       {waits && release.prompt_wait == PromptWait::kTogether, "deployment.prompt_wait_steps"}});
  for (const auto& each : pools_of(deployment)) {
    Pool usual = *each.pool;
    usual.prompt_graph_max_tokens = {};
    fill_graph_limits(scenario, usual);
    const std::optional<int> limit = each.pool->prompt_graph_max_tokens;
    unused.when(deployment.graph_tokens(*each.pool, true) == 0,
                "graphs_with_prompts is false, or prompts go through DeepEP's normal mode",
                {{limit > 0 && limit != usual.prompt_graph_max_tokens,
                  fmt::format("{}.prompt_graph_max_tokens", each.key)}});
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

void find_unused_in_routing(const Scenario& scenario, UnusedKeys& unused) {
  const RoutingSettings& routing = scenario.routing;
  const RoutingSettings usual;
  if (scenario.model.experts.count == 0) {
    RoutingSettings plain;
    plain.source = routing.source;
    return unused.when(true, "a dense model has no experts",
                       {{to_json_text(routing) != to_json_text(plain), "routing"},
                        {scenario.fidelity == Fidelity::kExact, "fidelity"}});
  }
  unused.when(
      scenario.workload.domain_names().size() == 1, "the workload has one domain",
      {{routing.domain_correlation != usual.domain_correlation, "routing.domain_correlation"}});
  unused.when(!routing.load_curves.empty(), "routing.load_curves give the shape; remove those",
              {{routing.layer_spread != usual.layer_spread, "routing.layer_spread"},
               {routing.cold_tail != usual.cold_tail, "routing.cold_tail"}});
  unused.when(routing.locality.stickiness == 0, "routing.stickiness is 0",
              {{routing.locality.favourites != usual.locality.favourites, "routing.favourites"},
               {routing.locality.favourite_tokens.has_value(), "routing.favourite_tokens"}});
  if (const auto& residency = scenario.placement.residency) {
    unused.when(residency->experts == scenario.model.experts.count, "every expert is resident",
                {{true, "placement.residency"}});
  }
}

void find_unused_in_evidence(const Scenario& scenario, bool searching, UnusedKeys& unused) {
  const Deployment& deployment = scenario.deployment;
  const bool applies = takes_evidence(scenario, deployment.pool);
  unused.when(!applies, "no serving evidence applies",
              {{deployment.evidence == EvidenceUse::kGeneral, "deployment.evidence"},
               {!deployment.evidence_file.empty(), "deployment.evidence_file"},
               {!deployment.engine_date.empty(), "deployment.engine_date"},
               {!deployment.moe_backend.empty(), "deployment.moe_backend"}});
  if (applies && !deployment.moe_backend.empty()) {
    const Traits traits = traits_of(scenario, deployment.pool);
    const auto trait = [&](std::string_view kind) {
      return fmt::format("{}={}", kind, trait_value(traits, kind));
    };
    unused.when(evidence_of(deployment).find({trait("backend"), trait("format")}) == nullptr,
                "no measured run had those kernels on weights of this format",
                {{true, "deployment.moe_backend"}});
  }
  unused.when(!searching && (scenario.model.experts.count == 0 || scenario.model.vision),
              "the model routes no replies",
              {{scenario.workload.prompts != PromptKind::kText, "workload.prompts"}});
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

void find_unused_in_cost(const Scenario& scenario, bool searching, UnusedKeys& unused) {
  const CostSettings& cost = scenario.cost;
  const CostSettings usual;
  const Price& price = scenario.cluster.node.price;
  // compare and plan also work out what owning would cost, for their break-even.
  unused.when(cost.rent_usd_per_gpu_hour && !searching,
              "cost.rent_usd_per_gpu_hour covers everything",
              {{cost.pue != usual.pue, "cost.pue"},
               {cost.electricity_usd_per_kwh != usual.electricity_usd_per_kwh,
                "cost.electricity_usd_per_kwh"},
               {cost.colocation_usd_per_kw_month != usual.colocation_usd_per_kw_month,
                "cost.colocation_usd_per_kw_month"},
               {cost.operations_share_per_year != usual.operations_share_per_year,
                "cost.operations_share_per_year"},
               {cost.storage_usd_per_tb != usual.storage_usd_per_tb, "cost.storage_usd_per_tb"},
               {cost.weight_copies != usual.weight_copies, "cost.weight_copies"},
               {price.usd > 0 && price.source.empty(), "cluster.node.price"}});
  unused.when(scenario.model.mtp_layers == 0 && !scenario.deployment.speculative,
              "the model has no MTP layers",
              {{scenario.planning && !scenario.planning->acceptance_lengths.empty(),
                "planning.acceptance_lengths"}});
  // A node on offer may have a rent of its own.
  if (!scenario.planning || !scenario.planning->nodes.empty()) return;
  const PlanningSettings& planning = *scenario.planning;
  unused.when(cost.rent_usd_per_gpu_hour.has_value(), "the hardware is rented",
              {{planning.rent_usd_per_gpu_hour.has_value(), "planning.rent_usd_per_gpu_hour"},
               {planning.max_capex_usd.has_value(), "planning.max_capex_usd"},
               {planning.residual_value_share > 0, "planning.residual_value_share"},
               {planning.max_power_kw.has_value(), "planning.max_power_kw"}});
  unused.when(!cost.rent_usd_per_gpu_hour && !planning.rent_usd_per_gpu_hour,
              "the hardware is owned; see cost.rent_usd_per_gpu_hour",
              {{planning.release_idle_nodes, "planning.release_idle_nodes"}});
}

void find_unused_in_layout(const Scenario& scenario, UnusedKeys& unused) {
  const PlacementSettings& placement = scenario.placement;
  const bool unspread = every_pool(scenario, [](const Pool& pool) { return pool.ep == 1; });
  unused.when(unspread, "at ep 1 one rank holds every expert; raise deployment.ep",
              {{placement.policy == PlacementPolicy::kBalanced, "placement.policy balanced"},
               {placement.policy == PlacementPolicy::kRoundRobin, "placement.policy round_robin"},
               {!placement.file.empty(), "placement.file"},
               {!placement.counts.empty(), "placement.counts"},
               {placement.rebalance.has_value(), "placement.rebalance"}});
  unused.when(every_pool(scenario,
                         [&](const Pool& pool) {
                           return pool.stage_gpus() <= scenario.node_of(pool).gpus;
                         }),
              "the experts are all in one node",
              {{placement.groups_within_nodes.has_value(), "placement.groups_within_nodes"}});
  unused.when(
      every_pool(scenario, [](const Pool& pool) { return pool.replicas * pool.dp * pool.pp == 1; }),
      "there is one replica, with one attention rank",
      {{scenario.deployment.load_balancer != Balancer::kLeastLoaded, "deployment.load_balancer"}});

  const std::vector<Cluster> used = site_replicas(scenario).parts;
  unused.when(used.size() == 1 && used[0].nodes == 1, "the deployment is inside one node",
              {{to_json_text(scenario.cluster.fabric) !=
                    to_json_text(fabric_catalog().load<Fabric>("ib-ndr")),
                "cluster.fabric"}});
  if (used[0].nodes < scenario.cluster.nodes) {
    unused.warnings.push_back(fmt::format(
        "The deployment takes {} of the {} nodes in cluster.nodes. The others are idle, "
        "and are not priced; raise deployment.replicas to use them.",
        used[0].nodes, scenario.cluster.nodes));
  }
}

// Whether a fault of hardware can reach a replica of `pool` that starts at the GPU `first`.
bool reaches_replica(const Fault& fault, const Scenario& scenario, const Pool& pool, GpuId first) {
  const GpuId last = first + pool.replica_gpus() - 1;
  if (fault.gpu && (*fault.gpu < first || *fault.gpu > last)) return false;
  if (fault.kind == FaultKind::kNvlink) return first < last;
  if (fault.kind != FaultKind::kNic) return true;
  return hands_on_kv(scenario.deployment) || pool.replica_gpus() > scenario.node_of(pool).gpus;
}

bool reaches_deployment(const Fault& fault, const Scenario& scenario) {
  const Siting siting = site_replicas(scenario);
  return std::ranges::any_of(pools_of(scenario.deployment), [&](const auto& each) {
    return std::ranges::any_of(siting.of(each.role), [&](GpuId first) {
      return reaches_replica(fault, scenario, *each.pool, first);
    });
  });
}

void find_unused_in_faults(const Result& result, UnusedKeys& unused) {
  const FaultSettings& faults = result.scenario.faults;
  const auto fails = [](const Fault& fault) { return !fault.slowdown; };
  unused.when(std::ranges::none_of(faults.events, fails), "nothing in faults.events fails",
              {{faults.heartbeat_timeout_s.has_value(), "faults.heartbeat_timeout_s"},
               {faults.retries != FaultSettings{}.retries, "faults.retries"}});
  for (std::size_t i = 0; i < faults.events.size(); ++i) {
    const Fault& fault = faults.events[i];
    const bool struck = std::ranges::any_of(result.incidents, [&](const Incident& incident) {
      return incident.kind == name_of(kFaultKinds, fault.kind) &&
             incident.at_s >= fault.at_s - 1e-6 && incident.duration_s == fault.duration_s &&
             incident.slowdown == fault.slowdown;
    });
    std::string reason;
    if (!struck && !result.interrupted) {
      reason = fmt::format("the run ended at {:.1f} s, before it struck; {}, or lengthen the run",
                           result.duration_s,
                           fault.at_s < result.duration_s ? "lower mean_interval_s" : "lower at_s");
    } else if (!reaches_deployment(fault, result.scenario)) {
      reason = "no replica uses what it strikes";
    } else if (fault.slowdown == 1) {
      reason = "its slowdown is 1";
    }
    unused.when(!reason.empty(), reason, {{true, fmt::format("faults.events[{}]", i)}});
  }
}

void find_unused_in_run(const Result& result, UnusedKeys& unused) {
  const Scenario& scenario = result.scenario;
  if (result.interrupted) return;
  const std::vector<MixChange>& changes = scenario.workload.mix_changes;
  for (std::size_t i = 0; i < changes.size(); ++i) {
    const double end_s =
        std::min(result.duration_s, scenario.workload.duration_s.value_or(result.duration_s));
    unused.when(changes[i].at_s > end_s, "nothing arrives that late; lower its at_s",
                {{true, fmt::format("workload.mix_changes[{}]", i)}});
  }
  const Counters& counters = result.counters;
  unused.when(counters.pinned_requests == 0, "no prompt is longer than its above_tokens",
              {{scenario.controls.pinning.has_value(), "controls.pinning"}});
  unused.when(counters.packs == 0, "no prompt is within its short_tokens",
              {{scenario.controls.packing.has_value(), "controls.packing"}});
  unused.when(counters.rebalances == 0, "the run has fewer steps than its interval_steps",
              {{scenario.placement.rebalance.has_value(), "placement.rebalance"}});
}

void warn_of_other_setups(const Scenario& scenario, Warnings& warnings) {
  const std::string_view engine = name_of(kEngines, scenario.deployment.engine);
  const auto check_profile = [&](const Pool& pool, std::string_view key) {
    const Profile& profile = profile_of(pool);
    const Gpu& gpu = scenario.node_of(pool).gpu;
    if (profile.gpu != gpu.name && profile.gpu != default_profile(gpu, engine).gpu) {
      warnings.push_back(
          fmt::format("{}.profile was measured on {}, not {}. Remove it to take the built-in one.",
                      key, profile.gpu, gpu.name));
    }
    if (profile.engine == engine) return;
    warnings.push_back(fmt::format(
        "{0}.profile is for {1}, so the times are {1}'s and not {2}'s. Remove it to take {2}'s.",
        key, profile.engine, engine));
  };
  for (const auto& each : pools_of(scenario.deployment)) check_profile(*each.pool, each.key);
  if (std::string unknown = unknown_release_warning(scenario.deployment); !unknown.empty())
    warnings.push_back(std::move(unknown));
  for (const std::string& key : scenario.carried_over) {
    warnings.push_back(
        fmt::format("{} was given for {}, and is kept. Give it again beside that change.", key,
                    key.starts_with("deployment.") ? "another engine, where it has another meaning"
                                                   : "another GPU, so it is that GPU's price"));
  }
}

}  // namespace

Warnings unused_key_warnings(const Result& result, bool searching) {
  const Scenario& scenario = result.scenario;
  UnusedKeys unused;
  warn_of_other_setups(scenario, unused.warnings);
  find_unused_in_model(scenario, unused);
  find_unused_in_vision(scenario, unused);
  find_unused_in_phase(result, unused);
  find_unused_in_release(scenario, searching, unused);
  find_unused_in_prefixes(result, unused);
  find_unused_in_balancer(scenario.deployment, unused);
  find_unused_in_routing(scenario, unused);
  find_unused_in_evidence(scenario, searching, unused);
  find_unused_in_workload(scenario, unused);
  find_unused_in_cost(scenario, searching, unused);
  if (!searching) {
    find_unused_in_layout(scenario, unused);
    find_unused_in_offload(result, unused);
    find_unused_in_faults(result, unused);
    find_unused_in_run(result, unused);
  }
  return unused.warnings;
}

}  // namespace moesim::detail
