#include "sim/scenario/deployment.hpp"

#include "sim/policies/tables.hpp"

namespace moesim {

const Profile& profile_of(const Pool& resolved) {
  if (!resolved.profile) invariant_broken("a pool was not resolved");
  return *resolved.profile;
}

// DeepEP's normal mode makes the host wait for counts, which no graph can hold.
int Deployment::graph_tokens(const Pool& of, bool prompts) const {
  if (of.all_to_all == AllToAll::kDeepEpNormal) return 0;
  if (prompts && (!graphs_with_prompts || of.all_to_all == AllToAll::kDeepEp)) return 0;
  return of.graph_max_tokens.value_or(0);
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
             "Tensor-parallel GPUs of attention. With none of tp, dp, ep and pp, the "
             "smallest roomy layout"},
            pool.tp, 1024);
  automatic(fields, {"dp", "Data-parallel attention ranks, which step together"}, pool.dp, 1024);
  automatic(fields, {"ep", "Expert-parallel ranks. Default: tp x dp if dp > 1, and otherwise 1"},
            pool.ep, 1024);
  automatic(fields, {"pp", "Pipeline stages, and batches in flight"}, pool.pp, 64);
}

void describe_pool(Fields& fields, Pool& pool) {
  describe_layout(fields, pool);
  automatic(fields, {"max_batch_tokens", "Tokens in a step, for each attention rank"},
            pool.max_batch_tokens, 1 << 22);
  automatic(fields, {"max_batch_requests", "Running requests, for each attention rank"},
            pool.max_batch_requests, 1 << 20);
  fields.integer({"graph_max_tokens", "The largest step that replays a CUDA graph; 0 for none"},
                 pool.graph_max_tokens, {0, 1 << 22});
  fields.number({"memory_fraction", "The engine's memory setting, with that engine's meaning"},
                pool.memory_fraction, {0.01, 1});
  fields.choice({"all_to_all", "How tokens reach their experts"}, pool.all_to_all, kAllToAlls);
  fields.flag(
      {"dual_batch_overlap", "Halve a large step; one half computes while the other is sent"},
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

void describe_scheduling(Fields& fields, Deployment& deployment) {
  if (fields.reading()) {
    deployment.batching = rules_of(deployment.engine).batching;
    deployment.chunked_prefill = rules_of(deployment.engine).chunked_prefill;
    deployment.trim_windows = rules_of(deployment.engine).trim_windows;
    deployment.graphs_with_prompts = rules_of(deployment.engine).graphs_with_prompts;
  }
  fields.choice({"batching", "How a step is filled. Default: the engine's"}, deployment.batching,
                detail::batching_policies());
  fields.flag({"chunked_prefill", "Let a prompt span steps. Default: the engine's"},
              deployment.chunked_prefill);
  fields.flag({"graphs_with_prompts",
               "Let a step with prompts replay piecewise CUDA graphs. Default: only in vLLM"},
              deployment.graphs_with_prompts);
  fields.flag({"overlap_scheduling", "Plan the next step while this one runs"},
              deployment.overlap_scheduling);
  automatic(fields, {"block_tokens", "Tokens in a KV block"}, deployment.block_tokens, 4096);
  fields.flag({"prefix_cache", "Reuse the KV of shared prefixes"}, deployment.prefix_cache);
  fields.flag({"trim_windows", "Free the KV that has left a layer's window. Default: the engine's"},
              deployment.trim_windows);
  fields.integer({"stream_interval", "Tokens sent to the client at once, after the first"},
                 deployment.stream_interval, {1, 4096});
  fields.choice({"load_balancer", "Which replica and rank takes a request"},
                deployment.load_balancer, detail::balancing_policies());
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
  fields.group({"prefill", "A separate prefill pool; the layout above is then the decode pool's"},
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
  fields.choice({"engine", "The serving engine"}, deployment.engine, kEngines);
  describe_pool(fields, deployment.pool);
  describe_dtype(fields, {"weight_dtype", "Default: the checkpoint's"}, deployment.weight_dtype,
                 kDtypes);
  describe_dtype(fields, {"kv_dtype", "Default: the checkpoint's"}, deployment.kv_dtype, kKvDtypes);
  describe_scheduling(fields, deployment);
  describe_phases(fields, deployment);
  fields.object({"router", "Where the router runs, and what it reads"}, deployment.router);
  fields.choice({"kv_cache", "Who shares a KV cache"}, deployment.kv_cache, kKvCaches);
  fields.object({"cold_start", "Begin with the weights not yet loaded"}, deployment.cold_start);
}

}  // namespace moesim
