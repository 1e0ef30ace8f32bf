#include "sim/scenario/engine_features.hpp"

#include <algorithm>

#include "models/attention/kind.hpp"
#include "sim/scenario/engine_defaults.hpp"
#include "sim/scenario/working_memory.hpp"

namespace moesim::detail {
namespace {

using Setup = const PoolSetup&;

template <AllToAll kKind>
bool exchanges_by(Setup s) {
  return s.pool.all_to_all == kKind &&
         (s.pool.exchanges_tokens() || (s.pool.dp > 1 && s.pool.ep > 1));
}

template <Balancer kBalancer>
bool balances_ranks_by(Setup s) {
  return s.pool.dp > 1 && s.deployment.dp_balancer == kBalancer;
}

int decode_graph(Setup s) { return s.deployment.graph_tokens(s.pool, false); }
int prompt_graph(Setup s) { return s.deployment.graph_tokens(s.pool, true); }
bool has_prompts(Setup s) { return s.pool.phase != Phase::kDecode; }
bool has_no_graphs(Setup s) { return decode_graph(s) == 0 && prompt_graph(s) == 0; }

bool has_own_graphs(Setup s) {
  Pool usual = s.pool;
  usual.graph_max_tokens = usual.prompt_graph_max_tokens = {};
  fill_graph_limits(s.scenario, usual);
  return !has_no_graphs(s) && (decode_graph(s) != usual.graph_max_tokens ||
                               s.pool.prompt_graph_max_tokens != usual.prompt_graph_max_tokens ||
                               (s.release.graphs_with_prompts && prompt_graph(s) == 0));
}

// Each host runs whole attention ranks.
bool spreads_ranks(Setup s) { return s.hosts() > 1 && s.pool.dp % s.hosts() == 0; }

bool drafts_with(Setup s, bool layers, bool its_own) {
  const std::optional<Speculation>& drafts = s.deployment.speculative;
  return drafts && (drafts->draft_layers > 0) == layers &&
         (!layers || (s.model.mtp_layers > 0) == its_own);
}

KvOffload offload_of(Setup s) { return s.deployment.kv_offload.value_or(KvOffload{}); }

using enum Lacking;

constexpr auto kEngineFeatures = std::to_array<EngineFeature>({
    {"always", [](Setup) { return true; }},

    {"dp_attention", [](Setup s) { return s.pool.dp > 1; }, kRefused,
     "data-parallel attention; use replicas"},
    {"tp_within_dp", [](Setup s) { return s.pool.dp > 1 && s.pool.tp > 1; }, kRefused,
     "attention with both tp and dp; set one of them to 1"},
    {"pipeline", [](Setup s) { return s.pool.pp > 1; }, kRefused, "pipelines; set pp to 1"},
    {"context_parallel", [](Setup s) { return s.pool.cp > 1; }, kRefused, "context parallelism; remove cp"},
    {"experts", [](Setup s) { return s.model.experts.count > 0; }},
    {"expert_parallel", [](Setup s) { return s.pool.ep > 1; }, kRefused,
     "expert parallelism; set ep to 1"},
    {"sliced_experts", [](Setup s) { return s.pool.ep > 1 && s.pool.slices() > 1; }, kRefused,
     "experts that are both spread and cut; set ep to tp x dp, or to 1"},
    {"uneven_experts", [](Setup s) { return s.expert_slots() % s.pool.ep != 0; }, kRefused,
     "ranks with unequal numbers of experts; change ep or placement.redundant_experts"},
    {"hosts", [](Setup s) { return s.hosts() > 1; }},
    {"dp_across_hosts", spreads_ranks, kRefused,
     "dp ranks on several hosts; keep a replica on one host"},
    {"rank_across_hosts", [](Setup s) { return s.hosts() > 1 && !spreads_ranks(s); }, kRefused,
     "tp or pp over several hosts; keep a replica on one host"},
    {"prefill_pool", [](Setup s) { return s.pool.phase == Phase::kPrefill; }, kRefused,
     "prefill servers; use one pool for both phases"},
    {"decode_pool", [](Setup s) { return s.pool.phase == Phase::kDecode; }, kRefused,
     "decode servers; use one pool for both phases"},

    {"token_exchange", [](Setup s) { return s.pool.exchanges_tokens(); }},
    {"allgather_reducescatter", exchanges_by<AllToAll::kGatherScatter>, kLeftOut,
     "deployment.all_to_all"},
    {"nccl", exchanges_by<AllToAll::kNccl>, kLeftOut, "deployment.all_to_all"},
    {"deepep", exchanges_by<AllToAll::kDeepEp>, kRefused,
     "DeepEP that changes its mode; set all_to_all to deepep_normal or deepep_low_latency"},
    {"deepep_normal", exchanges_by<AllToAll::kDeepEpNormal>, kRefused, "DeepEP; remove all_to_all"},
    {"deepep_low_latency", exchanges_by<AllToAll::kDeepEpLowLatency>, kRefused,
     "DeepEP; remove all_to_all"},
    {"deep_queues", [](Setup s) { return low_latency_tokens(s) > kUsualQueueTokens; }},
    {"nvlink_one_sided", exchanges_by<AllToAll::kNvlinkOneSided>, kRefused,
     "one-sided NVLink exchange; remove all_to_all"},
    {"mega_moe", exchanges_by<AllToAll::kMegaMoe>, kRefused, "MegaMoE; remove all_to_all"},
    {"mori", exchanges_by<AllToAll::kMori>, kRefused, "MORI; remove all_to_all"},
    {"dual_batch_overlap", [](Setup s) { return s.pool.dual_batch_overlap; }, kRefused,
     "dual-batch overlap; remove dual_batch_overlap"},
    {"shared_expert_overlap", [](Setup s) { return s.pool.shared_expert_overlap; }, kLeftOut,
     "deployment.shared_expert_overlap"},
    {"balanced_placement",
     [](Setup s) {
       const PlacementSettings& placement = s.scenario.placement;
       return s.pool.ep > 1 && (placement.policy == PlacementPolicy::kBalanced ||
                                placement.rebalance || placement.redundant_experts > 0);
     },
     kRefused, "balancing of experts; remove the placement"},
    {"round_robin_placement",
     [](Setup s) {
       return s.pool.ep > 1 && s.scenario.placement.policy == PlacementPolicy::kRoundRobin;
     },
     kLeftOut, "placement.policy"},

    {"memory_fraction", [](Setup s) { return s.pool.memory_fraction != s.release.memory_fraction; }},
    {"max_kv_tokens", [](Setup s) { return s.pool.max_kv_tokens.has_value(); }, kLeftOut,
     "deployment.max_kv_tokens"},
    {"moe_backend", [](Setup s) { return !s.deployment.moe_backend.empty(); }, kLeftOut,
     "deployment.moe_backend"},
    {"quantise_to_fp8",
     [](Setup s) {
       return s.deployment.weight_dtype == Dtype::kFp8 && weight_dtype(s.model) != Dtype::kFp8;
     },
     kLeftOut, "deployment.weight_dtype (use such a checkpoint)"},
    {"fp8_kv", [](Setup s) { return s.deployment.kv_dtype == Dtype::kFp8; }, kLeftOut,
     "deployment.kv_dtype"},
    {"own_block_tokens",
     [](Setup s) { return s.deployment.block_tokens != default_block_tokens(s.scenario); },
     kLeftOut, "deployment.block_tokens"},
    {"prefix_cache", [](Setup s) { return s.deployment.prefix_cache; }},
    {"kv_in_host", [](Setup s) { return offload_of(s).host_gb > 0; }, kLeftOut, "deployment.kv_offload.host_gb"},
    {"kv_written_back", [](Setup s) { return offload_of(s).host_gb > 0 && offload_of(s).writes == KvWrites::kBack; }, kLeftOut, "deployment.kv_offload.writes"},
    {"kv_beyond_host", [](Setup s) { const KvOffload offload = offload_of(s);
       return offload.ssd_gb + offload.store_gb > 0 || offload.shared_in_node; }, kLeftOut,
     "the SSDs, store and sharing of deployment.kv_offload (use LMCache or Mooncake)"},
    {"queue_limit", [](Setup s) { return s.deployment.max_queued_requests.has_value(); }, kLeftOut, "deployment.max_queued_requests"},
    {"no_prefix_cache", [](Setup s) { return !s.deployment.prefix_cache; }},
    {"chunked_prefill", [](Setup s) { return s.deployment.chunked_prefill; }, kLeftOut,
     "deployment.chunked_prefill"},
    {"no_chunked_prefill", [](Setup s) { return !s.deployment.chunked_prefill; }},
    {"overlap_scheduling", [](Setup s) { return s.overlaps_scheduling(); }, kLeftOut,
     "deployment.overlap_scheduling"},
    {"no_overlap_scheduling", [](Setup s) { return !s.deployment.overlap_scheduling; }},

    {"no_graphs", has_no_graphs},
    {"decode_graphs", [](Setup s) { return decode_graph(s) > 0; }},
    {"no_decode_graphs", [](Setup s) { return decode_graph(s) == 0; }},
    {"own_graphs", has_own_graphs, kLeftOut, "deployment.graph_max_tokens"},
    {"prompt_graphs", [](Setup s) { return has_prompts(s) && prompt_graph(s) > 0; }, kLeftOut,
     "deployment.graphs_with_prompts"},
    {"no_prompt_graphs",
     [](Setup s) { return has_prompts(s) && prompt_graph(s) == 0 && decode_graph(s) > 0; },
     kLeftOut, "deployment.graphs_with_prompts"},
    {"eager_prompts", [](Setup s) { return prompt_graph(s) == 0; }},
    {"separate_prompt_graphs",
     [](Setup s) {
       return has_prompts(s) && prompt_graph(s) > 0 && prompt_graph(s) != decode_graph(s);
     },
     kLeftOut, "deployment.prompt_graph_max_tokens"},

    {"speculation", [](Setup s) { return s.deployment.speculative.has_value(); }},
    {"mtp", [](Setup s) { return drafts_with(s, true, true); }, kRefused,
     "multi-token prediction; remove deployment.speculative"},
    {"draft_model", [](Setup s) { return drafts_with(s, true, false); }, kRefused,
     "draft models, and this model has no MTP layers; remove deployment.speculative"},
    {"ngram", [](Setup s) { return drafts_with(s, false, false); }, kRefused,
     "n-gram drafts; remove deployment.speculative"},
    {"stream_interval", [](Setup s) { return s.deployment.stream_interval > 1; }, kLeftOut,
     "deployment.stream_interval"},
    {"prompt_wait", [](Setup s) { return has_prompts(s) && s.deployment.prompt_wait_steps > 0; },
     kLeftOut, "deployment.prompt_wait_steps"},
    {"dp_round_robin", balances_ranks_by<Balancer::kRoundRobin>, kLeftOut,
     "deployment.dp_balancer"},
    {"dp_fewest_requests", balances_ranks_by<Balancer::kFewestRequests>, kLeftOut,
     "deployment.dp_balancer"},
    {"dp_least_loaded", balances_ranks_by<Balancer::kLeastLoaded>, kLeftOut,
     "deployment.dp_balancer"},
    {"dp_random", balances_ranks_by<Balancer::kRandom>, kLeftOut, "deployment.dp_balancer"},
    {"dp_cache_aware", balances_ranks_by<Balancer::kCacheAware>, kLeftOut,
     "deployment.dp_balancer"},
    {"router_picks_rank", [](Setup s) { return s.pool.dp > 1 && !s.deployment.dp_balancer; },
     kLeftOut, "deployment.load_balancer among dp ranks"},

    {"amd", [](Setup s) { return s.node.gpu.from_amd(); }},
    {"multimodal", [](Setup s) { return s.model.vision_tower_parameters > 0; }},
    {"kda", [](Setup s) { return count_layers(s.model, kKdaAttention) > 0; }},
    {"compressed_attention", [](Setup s) { return s.model.compressed.ratio > 0; }},
    {"deepseek_v3_on_blackwell",
     [](Setup s) {
       return s.model.family == "deepseek_v3" && s.node.gpu.architecture == "blackwell";
     }},
});

}  // namespace

int PoolSetup::most_requests() const {
  if (budget_is_prompt_chunk()) return pool.max_batch_requests;
  return std::clamp(pool.max_batch_tokens / decode_tokens(), 1, pool.max_batch_requests);
}

bool PoolSetup::wants(std::string_view feature) const {
  const auto* found = std::ranges::find(kEngineFeatures, feature, &EngineFeature::name);
  ensure(found != kEngineFeatures.end(), "an engine release names an unknown feature");
  return found->wanted(*this);
}

bool PoolSetup::wants_any(const FeatureNames& features) const {
  return std::ranges::any_of(features, [&](const std::string& each) { return wants(each); });
}

std::span<const EngineFeature> engine_features() { return kEngineFeatures; }

bool has_feature(const EngineRelease& release, std::string_view feature) {
  return std::ranges::any_of(std::array{&release.flags, &release.environment, &release.config},
                             [&](const Templates* each) {
                               return std::ranges::count(*each, feature,
                                                         &Templates::value_type::first) > 0;
                             });
}

}  // namespace moesim::detail
