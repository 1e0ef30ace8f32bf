// Keys of the model and of its deployment that have no effect.
#include <fmt/core.h>

#include <algorithm>

#include "models/attention/kind.hpp"
#include "sim/evidence/evidence.hpp"
#include "sim/scenario/engine_defaults.hpp"
#include "sim/scenario/engine_release.hpp"
#include "sim/scenario/layout.hpp"
#include "sim/scenario/unused_key_rules.hpp"

namespace moesim::detail {

void find_unused_in_model(const Scenario& scenario, UnusedKeys& unused) {
  const Model& model = scenario.model;
  const Deployment& deployment = scenario.deployment;
  unused.when(!needs_shape(model, "attention.window") && !model.vision,
              "no layer is sliding or chunked; see model.attention_pattern",
              {{model.attention.window > 0, "model.attention.window"},
               {model.local_attention.has_value(), "model.local_attention"},
               {deployment.trim_windows != engine_release(deployment).trim_windows,
                "deployment.trim_windows"}});
  unused.when(!needs_shape(model, "linear_attention"),
              "no layer is linear; see model.attention_pattern",
              {{model.linear.key_heads > 0, "model.linear_attention"}});
  unused.when(!needs_shape(model, "indexer"), "no layer is sparse; see model.attention_pattern",
              {{model.indexer.heads > 0, "model.indexer"}});
  unused.when(!needs_shape(model, "compressed_attention"),
              "no layer is compressed; see model.attention_pattern",
              {{model.compressed.ratio > 0, "model.compressed_attention"}});
  unused.when(count_layers(model, kKdaAttention) == 0,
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

}  // namespace moesim::detail
