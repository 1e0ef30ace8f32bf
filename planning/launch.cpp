#include "planning/launch.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace moesim {
namespace {

// No text of the user's goes into a command: the checkpoint and the hosts are shell variables.
class Flags {
 public:
  explicit Flags(std::string_view program) : words_{std::string(program)} {}

  template <class... Values>
  void add(bool wanted, fmt::format_string<Values...> flag, Values&&... values) {
    if (wanted) words_.push_back(fmt::format(flag, std::forward<Values>(values)...));
  }

  std::string text() const { return fmt::format("{}", fmt::join(words_, " \\\n  ")); }

 private:
  std::vector<std::string> words_;
};

struct LaunchSite {
  const Scenario& scenario;
  const Pool& pool;
  std::string_view role;
  int nodes;

  bool split() const { return role != "main"; }
  bool balances() const {
    return scenario.placement.policy == PlacementPolicy::kBalanced || scenario.placement.rebalance;
  }
  bool quantises() const {
    return scenario.deployment.weight_dtype == Dtype::kFp8 &&
           weight_dtype(scenario.model) != Dtype::kFp8;
  }
  bool deepep() const { return pool.exchanges_tokens() && pool.all_to_all != AllToAll::kNccl; }
};

std::string vllm_command(const LaunchSite& site) {
  const Pool& pool = site.pool;
  const Deployment& deployment = site.scenario.deployment;
  Flags flags("vllm serve \"$MODEL\"");
  flags.add(true, "--tensor-parallel-size {}", pool.tp);
  flags.add(pool.dp > 1, "--data-parallel-size {}", pool.dp);
  flags.add(pool.pp > 1, "--pipeline-parallel-size {}", pool.pp);
  flags.add(pool.ep > 1, "--enable-expert-parallel");
  flags.add(site.deepep(), "--all2all-backend deepep_{}",
            pool.all_to_all == AllToAll::kDeepEpNormal ? "high_throughput" : "low_latency");
  flags.add(site.balances(), R"(--enable-eplb --eplb-config '{{"num_redundant_experts":{}}}')",
            site.scenario.placement.redundant_experts);
  flags.add(site.scenario.placement.policy == PlacementPolicy::kRoundRobin,
            "--expert-placement-strategy round_robin");
  flags.add(pool.dual_batch_overlap, "--enable-dbo");
  flags.add(site.quantises(), "--quantization fp8");
  flags.add(deployment.kv_dtype == Dtype::kFp8, "--kv-cache-dtype fp8");
  flags.add(true, "--max-num-batched-tokens {}", pool.max_batch_tokens);
  flags.add(true, "--max-num-seqs {}", pool.max_batch_requests);
  flags.add(true, "--gpu-memory-utilization {}", pool.memory_fraction.value_or(0));
  flags.add(!deployment.prefix_cache, "--no-enable-prefix-caching");
  flags.add(!deployment.chunked_prefill, "--no-enable-chunked-prefill");
  flags.add(pool.graph_max_tokens == 0, "--enforce-eager");
  flags.add(site.split(),
            R"(--kv-transfer-config '{{"kv_connector":"NixlConnector","kv_role":"kv_both"}}')");
  if (site.nodes == 1) return flags.text();
  const int local = pool.dp / site.nodes;
  flags.add(pool.dp > 1, R"(--data-parallel-size-local {} --data-parallel-address "$HEAD")", local);
  flags.add(
      pool.dp > 1,
      R"($([ "$NODE_RANK" = 0 ] || echo --headless --data-parallel-start-rank $((NODE_RANK * {}))))",
      local);
  flags.add(pool.dp == 1, R"(--nnodes {} --node-rank "$NODE_RANK" --master-addr "$HEAD")",
            site.nodes);
  flags.add(pool.dp == 1, R"($([ "$NODE_RANK" = 0 ] || echo --headless))");
  return flags.text();
}

std::string_view deepep_mode(AllToAll kind) {
  if (kind == AllToAll::kDeepEp) return "auto";
  return kind == AllToAll::kDeepEpNormal ? "normal" : "low_latency";
}

// SGLang's tp counts all of a stage's GPUs, and its batch limits are shared out over the dp ranks.
std::string sglang_command(const LaunchSite& site) {
  const Pool& pool = site.pool;
  const Deployment& deployment = site.scenario.deployment;
  Flags flags("python3 -m sglang.launch_server --model-path \"$MODEL\"");
  flags.add(true, "--tp-size {}", pool.stage_gpus());
  flags.add(pool.dp > 1, "--dp-size {} --enable-dp-attention", pool.dp);
  flags.add(pool.pp > 1, "--pp-size {}", pool.pp);
  flags.add(pool.ep > 1, "--ep-size {}", pool.ep);
  flags.add(site.deepep(), "--moe-a2a-backend deepep --deepep-mode {}",
            deepep_mode(pool.all_to_all));
  flags.add(site.balances(), "--enable-eplb --ep-num-redundant-experts {}",
            site.scenario.placement.redundant_experts);
  flags.add(pool.dual_batch_overlap, "--enable-two-batch-overlap");
  flags.add(site.quantises(), "--quantization fp8");
  flags.add(deployment.kv_dtype == Dtype::kFp8, "--kv-cache-dtype fp8_e4m3");
  flags.add(true, "--chunked-prefill-size {}",
            deployment.chunked_prefill ? pool.max_batch_tokens * pool.dp : -1);
  flags.add(true, "--max-running-requests {}", pool.max_batch_requests * pool.dp);
  flags.add(true, "--mem-fraction-static {}", pool.memory_fraction.value_or(0));
  flags.add(!deployment.prefix_cache, "--disable-radix-cache");
  flags.add(pool.graph_max_tokens == 0, "--disable-cuda-graph");
  flags.add(site.split(), "--disaggregation-mode {}", site.role);
  flags.add(site.nodes > 1,
            R"(--nnodes {} --node-rank "$NODE_RANK" --dist-init-addr "$HEAD:20000")", site.nodes);
  return flags.text();
}

std::vector<std::string_view> settings_without_flags(const Scenario& scenario) {
  const Deployment& deployment = scenario.deployment;
  const PlacementSettings& placement = scenario.placement;
  const Dtype weights = deployment.weight_dtype.value_or(weight_dtype(scenario.model));
  std::vector<std::string_view> left_out;
  for (const auto& [given, name] :
       {std::pair{deployment.speculative.has_value(), "deployment.speculative"},
        {deployment.pool.all_to_all == AllToAll::kNccl, "deployment.all_to_all"},
        {deployment.pool.shared_expert_overlap, "deployment.shared_expert_overlap"},
        {deployment.batching != rules_of(deployment.engine).batching, "deployment.batching"},
        {deployment.graphs_with_prompts != rules_of(deployment.engine).graphs_with_prompts,
         "deployment.graphs_with_prompts"},
        {weights != Dtype::kFp8 && weights != weight_dtype(scenario.model),
         "deployment.weight_dtype (use such a checkpoint)"},
        {placement.policy == PlacementPolicy::kFile || placement.fp8_experts ||
             placement.residency || placement.group_gpus,
         "placement"},
        {scenario.capacity.has_value(), "capacity"},
        {to_json_text(scenario.controls) != to_json_text(Controls{}), "controls"}}) {
    if (given) left_out.emplace_back(name);
  }
  return left_out;
}

}  // namespace

std::vector<Launch> launch_commands(const Scenario& scenario, Warnings& warnings) {
  const Deployment& deployment = scenario.deployment;
  if (deployment.engine == Engine::kTrtllm) {
    warnings.emplace_back("Launch flags are written only for vLLM and SGLang.");
    return {};
  }
  if (const auto left_out = settings_without_flags(scenario); !left_out.empty()) {
    warnings.push_back(fmt::format("The launch flags leave out {}.", fmt::join(left_out, ", ")));
  }
  std::vector<Launch> launches;
  const auto add = [&](const Pool& pool, std::string_view role) {
    const LaunchSite site{scenario, pool, role,
                          ceil_div(pool.replica_gpus(), scenario.node_of(pool).gpus)};
    launches.push_back(
        {std::string(role), pool.replicas, site.nodes,
         deployment.engine == Engine::kVllm ? vllm_command(site) : sglang_command(site)});
  };
  const auto pools = detail::pools_of(deployment);
  for (auto each = pools.rbegin(); each != pools.rend(); ++each)  // as a request meets them
    add(*each->pool, each->role == Role::kDecode ? "decode" : each->name);
  return launches;
}

void describe(Fields& fields, Launch& launch) {
  fields.text({"pool", "main, prefill or decode"}, launch.pool);
  fields.integer({"replicas", "Start this many"}, launch.replicas);
  fields.integer({"nodes", "Of each replica"}, launch.nodes);
  fields.text(
      {"command",
       "For each of those nodes; it reads MODEL and, with several nodes, HEAD and NODE_RANK"},
      launch.command);
}

}  // namespace moesim
