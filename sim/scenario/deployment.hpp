// The engine and its settings, and how each pool lays the model over its GPUs.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "hardware/profile.hpp"
#include "sim/scenario/autoscaling.hpp"
#include "sim/scenario/engine.hpp"
#include "sim/scenario/kv_offload.hpp"

namespace moesim {

namespace detail {
struct Evidence;
}

enum class AllToAll {
  kGatherScatter,
  kNccl,
  kDeepEp,
  kDeepEpNormal,
  kDeepEpLowLatency,
  kNvlinkOneSided,
  kMori,
  kMegaMoe
};

inline constexpr std::array<Choice<AllToAll>, 8> kAllToAlls{{
    {"allgather_reducescatter", "Every rank gets every token", AllToAll::kGatherScatter},
    {"nccl", "Each token goes straight to the ranks that hold its experts", AllToAll::kNccl},
    {"deepep", "DeepEP: normal in steps with prompts, low-latency otherwise", AllToAll::kDeepEp},
    {"deepep_normal", "Once to each node, then over NVLink", AllToAll::kDeepEpNormal},
    {"deepep_low_latency", "Straight to each expert", AllToAll::kDeepEpLowLatency},
    {"nvlink_one_sided", "Written straight into the memory of ranks on one NVLink switch",
     AllToAll::kNvlinkOneSided},
    {"mori", "AMD's MORI: once to each rank that holds a token's experts", AllToAll::kMori},
    {"mega_moe", "DeepGEMM's one kernel for dispatch, experts and combine, over NVLink",
     AllToAll::kMegaMoe},
}};

enum class Phase { kBoth, kPrefill, kDecode };

// Like replicas. A 0 or an empty optional is worked out by resolve().
struct Pool {
  std::optional<Node> node;  // only a prefill pool has nodes of its own
  int replicas = 0;
  int tp = 0;
  int dp = 0;
  int ep = 0;
  int pp = 0;
  int max_batch_tokens = 0;
  int max_batch_requests = 0;
  std::optional<int> graph_max_tokens;
  std::optional<double> memory_fraction;
  AllToAll all_to_all = AllToAll::kGatherScatter;
  bool dual_batch_overlap = false;
  bool shared_expert_overlap = false;
  std::optional<Profile> profile;
  std::optional<int> prompt_graph_max_tokens = {};  // empty where graph_max_tokens serves for both
  bool all_to_all_is_open = false;                  // the engine may choose in place of all-gather
  Phase phase = Phase::kBoth;                       // that it serves; set by resolve()
  std::optional<int> max_kv_tokens = {};
  double extra_kv_gb = 0;
  int cp = 1;  // of the tp GPUs
  std::optional<Autoscaling> autoscaling = {};

  bool layout_is_open() const { return tp == 0 && dp == 0 && ep == 0 && pp == 0; }
  int stage_gpus() const { return tp * dp; }
  int replica_gpus() const { return tp * dp * pp; }
  int gpus() const { return replicas * replica_gpus(); }
  int slices() const { return tp * dp / ep; }
  bool exchanges_tokens() const { return all_to_all != AllToAll::kGatherScatter; }
};

const Profile& profile_of(const Pool& resolved);
// Ones, unless the pool's profile is of a measured node.
NodeScales node_scales_of(const Pool& pool);

enum class Balancer { kLeastLoaded, kRoundRobin, kRandom, kCacheAware, kFewestRequests };

// What the balancers that weigh caches against load go by. The weights are llm-d's in its guides
// to prefix-aware routing, and Dynamo's default.
struct BalancerSettings {
  double prefix_weight = 3;
  double queue_weight = 2;
  double kv_weight = 2;
  double overlap_weight = 1;
  double cache_refresh_s = 0;
};

struct Speculation {
  int tokens = 1;
  double acceptance_rate = 0.8;
  int draft_layers = 1;
};

enum class RouterLocation { kExpertGpus, kOwnGpu, kHost };
enum class RouterHead { kLinear, kAugmented };

struct RouterSettings {
  RouterLocation location = RouterLocation::kExpertGpus;
  RouterHead head = RouterHead::kLinear;
  double tflops = 0;  // of the device, away from the experts' GPUs
  double memory_gb_per_s = 0;
};

enum class KvCache { kShared, kPerExpert };
enum class Storage { kHost, kSsd };

inline constexpr std::array<Choice<Storage>, 2> kStorages{{
    {"host", "The node's memory, over PCIe", Storage::kHost},
    {"ssd", "The node's SSDs", Storage::kSsd},
}};

struct ColdStart {
  Storage weights_from = Storage::kSsd;
  double lead_s = 0;
  double router_warmup_ms = 0;
  bool warm_when_idle = false;
};

enum class EvidenceUse { kAll, kGeneral, kNone };

constexpr std::string_view kUnknownDate = "unknown";

// The scenario's "deployment".
struct Deployment {
  Engine engine = Engine::kVllm;
  Pool pool;
  std::optional<Pool> prefill;
  Phase phase = Phase::kBoth;
  std::optional<Dtype> weight_dtype;
  std::optional<Dtype> kv_dtype;

  Batching batching = Batching::kDecodeFirst;
  bool chunked_prefill = true;
  bool graphs_with_prompts = true;
  bool overlap_scheduling = true;
  int block_tokens = 0;
  bool prefix_cache = true;
  bool trim_windows = true;
  int stream_interval = 1;
  Balancer load_balancer = Balancer::kLeastLoaded;
  std::optional<Speculation> speculative;

  RouterSettings router;
  KvCache kv_cache = KvCache::kShared;
  std::optional<ColdStart> cold_start;

  std::string engine_version = {};  // empty: the newest
  std::optional<int> max_context_tokens = {};
  std::optional<Balancer> dp_balancer = {};  // empty: `load_balancer` also chooses the rank
  int prompt_wait_steps = 0;

  std::string engine_date = {};  // empty: the release's
  std::string moe_backend = {};
  EvidenceUse evidence = EvidenceUse::kAll;
  Path evidence_file = {};
  std::shared_ptr<const detail::Evidence> own_evidence = {};  // in place of the published
  double slowdown = 1;  // on every time; in no file, as it only serves to find intervals
  bool rough = false;   // a search's first look: it samples less and ends sooner. In no file either
  bool engine_is_open = false;  // the scenario named none, so a search may choose
  std::optional<KvOffload> kv_offload = {};
  std::optional<BalancerSettings> balancer = {};
  std::optional<int> max_queued_requests = {};

  // The largest step of the pool that replays a CUDA graph; 0 if none does.
  int graph_tokens(const Pool& of, bool prompts) const;
  bool offloads_kv() const { return kv_offload && kv_offload->any(); }
  int draft_tokens() const { return speculative ? speculative->tokens : 0; }
};

void describe(Fields& fields, Deployment& deployment);

}  // namespace moesim
