#pragma once

#include <array>

namespace moesim {

// Every mechanism, as a change to a toy deployment of several GPUs. Any two go together unless the
// scenario is refused by name.
struct Mechanism {
  const char* name;
  const char* change;
};

inline constexpr const char* kMechanismBase = R"(
    "model": {"layers": 8, "hidden": 2048, "attention": {"heads": 16, "kv_heads": 4},
              "experts": {"count": 32, "width": 8192, "shared_width": 1024}},
    "deployment": {"tp": 2, "dp": 2, "ep": 4},
    "routing": {"load_cv": 0.7},
    "workload": {"rate_per_s": 100, "input_tokens": {"uniform": [8, 200]},
                 "output_tokens": {"uniform": [1, 40]}})";

inline constexpr auto kMechanisms = std::to_array<Mechanism>({
    {"plain", ""},
    {"sglang", R"("deployment": {"engine": "sglang"})"},
    {"trtllm", R"("deployment": {"engine": "trtllm"}, "workload": {"rate_per_s": 30})"},
    {"atom", R"("deployment": {"engine": "atom"}, "workload": {"rate_per_s": 30})"},
    {"held_prompts", R"("deployment": {"prompt_wait_steps": 4})"},
    {"replicas", R"("deployment": {"replicas": 2, "load_balancer": "cache_aware"})"},
    {"pipeline", R"("deployment": {"pp": 2})"},
    {"split_pools", R"("deployment": {"prefill": {"tp": 2, "ep": 2}})"},
    {"deepep", R"("deployment": {"dp": 8, "ep": 16, "all_to_all": "deepep"})"},
    {"dual_batch",
     R"("deployment": {"dual_batch_overlap": true}, "workload": {"rate_per_s": 400})"},
    {"shared_overlap", R"("deployment": {"shared_expert_overlap": true})"},
    {"speculation", R"("deployment": {"speculative": {"tokens": 2}})"},
    {"conversations", R"("workload": {"system_prompt_tokens": 64,
        "conversation": {"turns": 3, "think_time_s": 0.2, "topic_change": 0.5}})"},
    {"sub_agents",
     R"("deployment": {"replicas": 2, "load_balancer": "sticky"}, "workload": {"rate_per_s": 30,
        "conversation": {"turns": 3, "think_time_s": 0.1, "sub_agents": {"chance": 0.3, "input_tokens": 20, "output_tokens": 8}}})"},
    {"kv_tiers",
     R"("deployment": {"max_kv_tokens": 4096, "kv_offload": {"host_gb": 0.3, "store_gb": 1, "host_latency_ms": 0,
        "store_latency_ms": 0, "writes": "write_back"}}, "workload": {"rate_per_s": 30, "conversation": {"turns": 3, "think_time_s": 1}})"},
    {"layerwise_loads",
     R"("deployment": {"max_kv_tokens": 4096, "kv_offload": {"host_gb": 8, "host_latency_ms": 0, "layerwise": true}},
        "workload": {"rate_per_s": 30, "conversation": {"turns": 3, "think_time_s": 1}})"},
    {"context_parallel", R"("deployment": {"cp": 2})"},
    {"impatient", R"("deployment": {"max_queued_requests": 6}, "workload": {"clients":
        {"timeout_s": 0.2, "retries": 1, "backoff_s": 0.01, "cancel_share": 0.2, "cancel_after_s": {"uniform": [0, 0.05]}}})"},
    {"autoscaling",
     R"("cluster": {"node": {"ssd_gb_per_s": 400}}, "deployment": {"replicas": 2, "autoscaling": {"start_up_s": 0, "period_s": 2,
        "schedule": [{"at_s": 0, "replicas": 2}, {"at_s": 0.3, "replicas": 1}]}})"},
    {"domains", R"("workload": {"classes": [{"domain": "text"}, {"domain": "code"}]})"},
    {"balanced", R"("placement": {"policy": "balanced", "redundant_experts": 16})"},
    {"rebalance", R"("placement": {"rebalance": {"interval_steps": 200}})"},
    {"drop", R"("capacity": {"factor": 1.3, "overflow": "drop"})"},
    {"reroute", R"("capacity": {"factor": 1.3, "loser": "lowest_gate"})"},
    {"gpu_capacity", R"("capacity": {"factor": 1.1, "scope": "gpu", "loser": "random"})"},
    {"noise", R"("routing": {"noise": 1, "temperature": 2})"},
    {"narrowing", R"("routing": {"narrowing": {"tokens": 20, "start": 0.3, "end": 2}})"},
    {"soft_selection", R"("routing": {"soft_selection": {"margin": 0.5, "probability": 0.5}})"},
    {"progressive", R"("routing": {"progressive_sparsity_steps": 20})"},
    {"tiers", R"("controls": {"priority_tiers": true},
        "workload": {"classes": [{"priority": "high"}, {"priority": "low"}]})"},
    {"windows", R"("controls": {"windowed_batching": {}})"},
    {"packing", R"("controls": {"packing": {}})"},
    {"fill", R"("controls": {"priority_tiers": true, "spare_capacity_fill": true},
        "capacity": {"factor": 2},
        "workload": {"classes": [{"priority": "high", "share": 9}, {"priority": "low"}]})"},
    {"pinning", R"("controls": {"pinning": {"above_tokens": 150}})"},
    {"heating", R"("controls": {"dynamic_temperature": {}}, "routing": {"noise": 0.5})"},
    {"route_cache", R"("controls": {"route_cache": {}})"},
    {"gather_weights", R"("deployment": {"ep": 2}, "placement": {"sharding": "gather_weights"},
        "workload": {"rate_per_s": 20})"},
    {"groups", R"("deployment": {"all_to_all": "nccl"}, "placement": {"group_gpus": 2})"},
    {"fp8_experts", R"("placement": {"fp8_experts": {"hottest": 8}})"},
    {"host_router", R"("deployment": {"router": {"location": "host", "head": "augmented"}})"},
    {"kv_per_expert", R"("deployment": {"kv_cache": "per_expert"})"},
    {"residency", R"("placement": {"residency": {"experts": 24, "on_miss": "stand_in"}})"},
    {"cold_start",
     R"("deployment": {"cold_start": {"weights_from": "host", "router_warmup_ms": 50}})"},
    {"expert_faults", R"("faults": {"heartbeat_timeout_s": 1, "events": [
        {"kind": "expert_load", "expert": 1}, {"kind": "expert", "expert": 2, "at_s": 0.2}]})"},
    {"slow_gpu",
     R"("faults": {"events": [{"kind": "gpu", "at_s": 0.2, "duration_s": 1, "slowdown": 2}]})"},
    {"crashes",
     R"("cluster": {"node": {"ssd_gb_per_s": 400}}, "faults": {"heartbeat_timeout_s": 0.05,
        "events": [{"kind": "out_of_memory", "mean_interval_s": 0.6}]})"},
});

}  // namespace moesim
