#include "sim/scenario/deployment.hpp"

#include "sim/evidence/evidence.hpp"
#include "sim/policies/tables.hpp"
#include "sim/scenario/engine_release.hpp"

namespace moesim {

const Profile& profile_of(const Pool& resolved) {
  if (!resolved.profile) invariant_broken("a pool was not resolved");
  return *resolved.profile;
}

NodeScales node_scales_of(const Pool& pool) {
  return pool.profile ? pool.profile->node_scales.value_or(NodeScales{}) : NodeScales{};
}

// DeepEP's normal mode makes the host wait for counts, which no graph can hold.
int Deployment::graph_tokens(const Pool& of, bool prompts) const {
  if (of.all_to_all == AllToAll::kDeepEpNormal) return 0;
  if (prompts && (!graphs_with_prompts || of.all_to_all == AllToAll::kDeepEp)) return 0;
  const int decodes = of.graph_max_tokens.value_or(0);
  return prompts ? of.prompt_graph_max_tokens.value_or(decodes) : decodes;
}

void describe(Fields& fields, Speculation& speculation) {
  fields.integer({"tokens", "Draft tokens that each step verifies for a request"},
                 speculation.tokens, {1, 32});
  fields.number({"acceptance_rate", "Chance that a draft token is right, if those before it were"},
                speculation.acceptance_rate, kFraction);
  fields.integer(
      {"draft_layers", "The drafter's size, in layers of the model; 0 for n-gram lookup"},
      speculation.draft_layers, {0, 1000});
}

void describe(Fields& fields, BalancerSettings& balancer) {
  constexpr Range kWeight{0, 1e6};
  fields.number(
      {"prefix_weight", "For weighted_score: the weight of the share of the prompt that is cached"},
      balancer.prefix_weight, kWeight);
  fields.number({"queue_weight", "For weighted_score: the weight of a short queue"},
                balancer.queue_weight, kWeight);
  fields.number({"kv_weight", "For weighted_score: the weight of free KV memory"},
                balancer.kv_weight, kWeight);
  fields.number(
      {"overlap_weight",
       "For kv_cost: the cost of a token to prefill, where a token held in KV memory costs 1"},
      balancer.overlap_weight, kWeight);
  fields.number({"cache_refresh_s",
                 "How often the load balancer learns what the caches hold; 0: it always knows"},
                balancer.cache_refresh_s, {0, 1e7});
  fields.check(balancer.cache_refresh_s == 0 || balancer.cache_refresh_s >= 0.01, "cache_refresh_s",
               "must be 0, or at least 0.01");
}

void describe(Fields& fields, RouterSettings& router) {
  static constexpr std::array<Choice<RouterLocation>, 3> kLocations{{
      {"expert_gpus", "On the GPUs that run the layer", RouterLocation::kExpertGpus},
      {"own_gpu", "On a small GPU in each node, over PCIe", RouterLocation::kOwnGpu},
      {"host", "On each node's CPUs, over PCIe", RouterLocation::kHost},
  }};
  static constexpr std::array<Choice<RouterHead>, 2> kHeads{{
      {"linear", "Reads the token", RouterHead::kLinear},
      {"augmented", "Also an expert embedding, the position and the 3 tokens before",
       RouterHead::kAugmented},
  }};
  fields.choice({"location", "Where the router runs"}, router.location, kLocations);
  fields.choice({"head", "What the router reads"}, router.head, kHeads);
  const bool remote = router.location != RouterLocation::kExpertGpus;
  if (fields.reading() && remote) {  // assumed: a low-power inference card, or two server CPUs
    const bool host = router.location == RouterLocation::kHost;
    router.tflops = host ? 4 : 100;
    router.memory_gb_per_s = host ? 400 : 300;
  }
  for (const auto& [key, value] :
       {std::pair{Key{"tflops", "Sustained speed of the router's own device"}, &router.tflops},
        std::pair{Key{"memory_gb_per_s", "Its memory bandwidth"}, &router.memory_gb_per_s}}) {
    if (!fields.present(key.name, remote)) continue;
    fields.check(remote, key.name, R"(needs "location": "own_gpu" or "host")");
    fields.number(key, *value, {1e-3, 1e9});
  }
}

void describe(Fields& fields, ColdStart& cold) {
  fields.choice({"weights_from", "Where the weights load from"}, cold.weights_from, kStorages);
  fields.number({"lead_s", "How long before the first request loading begins"}, cold.lead_s,
                {0, 1e7});
  fields.number({"router_warmup_ms", "What the router's first use costs"}, cold.router_warmup_ms,
                {0, 1e9});
  fields.flag({"warm_when_idle", "Spend idle time after loading on that warm-up"},
              cold.warm_when_idle);
}

namespace {

void automatic(Fields& fields, Key key, int& value, double most) {
  if (fields.present(key.name, value != 0)) fields.integer(key, value, {1, most});
}

void describe_layout(Fields& fields, Pool& pool) {
  automatic(fields,
            {"replicas", "Copies of the model. Default: 1, or all that fit if no layout is given"},
            pool.replicas, 16384);
  automatic(fields,
            {"tp",
             "Tensor-parallel GPUs of attention. With none of tp, dp, ep and pp, moesim takes the "
             "fewest GPUs that hold the weights and leave room for KV cache"},
            pool.tp, 1024);
  automatic(fields, {"dp", "Data-parallel attention ranks, which step together"}, pool.dp, 1024);
  automatic(fields, {"ep", "Expert-parallel ranks. Default: tp x dp if dp > 1, and otherwise 1"},
            pool.ep, 1024);
  automatic(fields, {"pp", "Pipeline stages, and batches in flight"}, pool.pp, 64);
  if (fields.present("cp", pool.cp > 1)) {
    fields.integer(
        {"cp",
         "Context parallelism: how many of the tp GPUs split each request's KV cache by tokens"},
        pool.cp, {1, 1024});
  }
  fields.object(
      {"autoscaling", "Start and stop replicas during the run; replicas is then the maximum"},
      pool.autoscaling);
}

void describe_pool(Fields& fields, Pool& pool) {
  describe_layout(fields, pool);
  automatic(fields, {"max_batch_tokens", "Tokens in a step, for each attention rank"},
            pool.max_batch_tokens, 1 << 22);
  automatic(fields, {"max_batch_requests", "Running requests, for each attention rank"},
            pool.max_batch_requests, 1 << 20);
  fields.integer({"graph_max_tokens",
                  "Tokens in the largest decode step that runs as a CUDA graph; 0 for no graphs"},
                 pool.graph_max_tokens, {0, 1 << 22});
  fields.integer({"prompt_graph_max_tokens",
                  "Tokens in the largest step with prefill that runs as a CUDA graph. Default: the "
                  "engine release's, if it has one"},
                 pool.prompt_graph_max_tokens, {0, 1 << 22});
  fields.number({"memory_fraction",
                 "The share of GPU memory that the engine may use, as that engine defines it"},
                pool.memory_fraction, {0.01, 1});
  fields.integer(
      {"max_kv_tokens", "A limit on the KV of each attention rank, below what would fit"},
      pool.max_kv_tokens, {256, 1e9});
  if (fields.present("extra_kv_gb", pool.extra_kv_gb != 0)) {
    fields.number({"extra_kv_gb",
                   "Added to moesim's estimate of a GPU's KV memory, to match the engine's log; "
                   "moesim import sets it"},
                  pool.extra_kv_gb, {-1e4, 1e4});
  }
  const bool chosen =
      fields.present("all_to_all", !pool.all_to_all_is_open || pool.exchanges_tokens());
  if (fields.reading()) pool.all_to_all_is_open = !chosen;
  if (chosen) {
    fields.choice({"all_to_all", "How tokens reach their experts. Default: the release's"},
                  pool.all_to_all, kAllToAlls);
  }
  fields.flag({"dual_batch_overlap",
               "Split a large step in two, so that one half computes while the other communicates"},
              pool.dual_batch_overlap);
  fields.flag({"shared_expert_overlap", "Run the shared expert while tokens are exchanged"},
              pool.shared_expert_overlap);
  fields.object({"profile", "Kernel and engine timings. Default: those of the GPU and engine"},
                pool.profile, profile_catalog().expander());
}

void describe_dtype(Fields& fields, Key key, std::optional<Dtype>& dtype,
                    std::span<const Choice<Dtype>> table) {
  if (!fields.present(key.name, dtype.has_value())) return;
  Dtype value = dtype.value_or(Dtype::kBf16);
  fields.choice(key, value, table);
  dtype = value;
}

void take_release_defaults(Deployment& deployment) {
  const detail::EngineRelease& release = detail::engine_release(deployment);
  deployment.batching = release.batching;
  deployment.chunked_prefill = release.chunked_prefill;
  deployment.graphs_with_prompts = release.graphs_with_prompts;
  deployment.overlap_scheduling = release.overlap_scheduling;
  deployment.prefix_cache = release.prefix_cache;
  deployment.trim_windows = release.trim_windows;
}

void describe_engine(Fields& fields, Deployment& deployment) {
  if (fields.reading()) deployment.engine_is_open = !fields.present("engine", true);
  fields.choice({"engine", "The serving engine"}, deployment.engine, kEngines);
  if (fields.present("engine_version", !deployment.engine_version.empty())) {
    fields.text({"engine_version",
                 R"(A version or a date, such as "0.19.2rc1" or "2026-03". Default: the newest)"},
                deployment.engine_version);
    fields.check(detail::is_version_or_date(deployment.engine_version), "engine_version",
                 R"(must begin with a version or a date, such as "0.19.2rc1" or "2026-03")");
  }
  if (fields.reading()) take_release_defaults(deployment);
}

void describe_evidence(Fields& fields, Deployment& deployment) {
  static constexpr std::array<Choice<EvidenceUse>, 3> kUses{{
      {"all", "What measured runs say of this engine, GPU and model", EvidenceUse::kAll},
      {"general", "The same, without any effect that belongs to a model", EvidenceUse::kGeneral},
      {"none", "Kernel times and assumed engine costs alone", EvidenceUse::kNone},
  }};
  fields.choice({"evidence", "How serving runs adjust the times"}, deployment.evidence, kUses);
  fields.path(
      {"evidence_file",
       "Serving evidence from moesim fit --evidence. Default: the built-in fit to published runs"},
      deployment.evidence_file);
  if (fields.reading() && !deployment.evidence_file.empty()) {
    deployment.own_evidence =
        std::make_shared<const detail::Evidence>(from_json_text<detail::Evidence>(
            read_file(deployment.evidence_file), Place{deployment.evidence_file}));
  }
  if (std::string& date = deployment.engine_date; fields.present("engine_date", !date.empty())) {
    fields.text(
        {"engine_date",
         R"(When the engine was built, for the evidence, or "unknown". Default: its release's)"},
        date);
    fields.check(date == kUnknownDate || detail::month_of(date), "engine_date",
                 R"(must be a date such as "2026-03", or "unknown")");
  }
  if (fields.present("moe_backend", !deployment.moe_backend.empty())) {
    fields.text({"moe_backend",
                 "The engine's name for its expert kernels, such as CUTLASS, for the evidence"},
                deployment.moe_backend);
  }
}

void describe_scheduling(Fields& fields, Deployment& deployment) {
  fields.integer({"max_context_tokens",
                  "The engine's limit on a request's prompt and reply; longer ones are rejected"},
                 deployment.max_context_tokens, {2, 1e9});
  fields.choice({"batching", "How a step is filled. Default: the engine's"}, deployment.batching,
                detail::batching_policies());
  fields.flag({"chunked_prefill", "Let a prompt span steps. Default: the engine's"},
              deployment.chunked_prefill);
  fields.flag({"graphs_with_prompts",
               "Let a step with prompts replay piecewise CUDA graphs. Default: the release's"},
              deployment.graphs_with_prompts);
  fields.flag({"overlap_scheduling", "Plan the next step while this one runs"},
              deployment.overlap_scheduling);
  automatic(fields, {"block_tokens", "Tokens in a KV block"}, deployment.block_tokens, 4096);
  fields.flag({"prefix_cache", "Reuse the KV of shared prefixes"}, deployment.prefix_cache);
  fields.flag({"trim_windows", "Free the KV that has left a layer's window. Default: the engine's"},
              deployment.trim_windows);
  fields.integer({"stream_interval", "Tokens sent to the client at once, after the first"},
                 deployment.stream_interval, {1, 4096});
  fields.choice({"load_balancer", "Which replica takes a request"}, deployment.load_balancer,
                detail::balancing_policies());
  if (fields.present("dp_balancer", deployment.dp_balancer.has_value())) {
    Balancer balancer = deployment.dp_balancer.value_or(Balancer::kLeastLoaded);
    fields.choice({"dp_balancer",
                   "Which dp rank of the replica takes a request. Default: with least_loaded, the "
                   "engine release's own rule; any other load_balancer chooses the rank too"},
                  balancer, detail::balancing_policies());
    deployment.dp_balancer = balancer;
  }
  fields.object({"balancer", "Settings of the cache-aware load balancers"}, deployment.balancer);
  fields.integer({"max_queued_requests", "A rank rejects a request when this many are waiting"},
                 deployment.max_queued_requests, {1, 1e9});
  fields.object({"kv_offload", "Keep KV in host memory, on SSDs or in a shared store"},
                deployment.kv_offload);
  fields.integer(
      {"prompt_wait_steps",
       "Decode steps for which new prompts may be held back; each engine has its own rule"},
      deployment.prompt_wait_steps, {0, 1e6});
  fields.object({"speculative", "Speculative or multi-token decoding"}, deployment.speculative);
}

void describe_phases(Fields& fields, Deployment& deployment) {
  static constexpr std::array<Choice<Phase>, 3> kPhases{{
      {"both", "Whole requests", Phase::kBoth},
      {"prefill", "A prefill pool alone: a request ends at its first token", Phase::kPrefill},
      {"decode", "A decode pool alone: prompts arrive already cached", Phase::kDecode},
  }};
  fields.choice({"phase", "What is simulated"}, deployment.phase, kPhases);
  if (!fields.present("prefill", deployment.prefill.has_value())) return;
  Pool pool = deployment.prefill.value_or(Pool{});
  fields.group({"prefill",
                "Disaggregated serving: a separate prefill pool. The layout above is then the "
                "decode pool's"},
               [&](Fields& inner) {
                 inner.object({"node", "Its own node type, added to the cluster as needed"},
                              pool.node, node_catalog().expander());
                 describe_pool(inner, pool);
               });
  deployment.prefill = pool;
  fields.check(deployment.phase == Phase::kBoth, "prefill",
               R"(a second pool needs "phase": "both"; remove one of them)");
}

}  // namespace

void describe(Fields& fields, Deployment& deployment) {
  static constexpr std::array<Choice<KvCache>, 2> kKvCaches{{
      {"shared", "One for all experts, as in every real model", KvCache::kShared},
      {"per_expert", "One for each expert that a token used", KvCache::kPerExpert},
  }};
  describe_engine(fields, deployment);
  describe_pool(fields, deployment.pool);
  describe_dtype(fields, {"weight_dtype", "Default: the checkpoint's"}, deployment.weight_dtype,
                 kDtypes);
  describe_dtype(fields, {"kv_dtype", "Default: the checkpoint's"}, deployment.kv_dtype, kKvDtypes);
  describe_scheduling(fields, deployment);
  describe_phases(fields, deployment);
  fields.object({"router", "Where the router runs, and what it reads"}, deployment.router);
  fields.choice({"kv_cache", "Who shares a KV cache"}, deployment.kv_cache, kKvCaches);
  fields.object({"cold_start", "Begin with the weights not yet loaded"}, deployment.cold_start);
  describe_evidence(fields, deployment);
}

}  // namespace moesim
