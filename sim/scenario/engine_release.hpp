// What one release of a serving engine does when left alone, what it refuses, and how it is
// started. Each is a file of sim/catalog/, with its changes from the release before.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sim/scenario/deployment.hpp"

namespace moesim::detail {

// The meaning of each member is beside its key, in engine_release.cpp.

struct GpuDefaults {
  double min_gib = 0;
  bool with_fp8 = false;
  std::string architecture;

  int max_batch_tokens = 0;
  int max_batch_requests = 0;
  int graph_tokens = 0;
  int graph_requests = 0;
  int narrow_graph_requests = 0;
  int tuned_graph_requests = 0;
  int prompt_graph_tokens = 0;
  int latent_prompt_graph_tokens = 0;
  double reserve_gib = 0;
};

struct LowLatencyRules {
  bool sized_by_decodes = false;
  int default_tokens = 0;
  int most_tokens = 0;
  int piece_tokens = 0;
  bool pads_hidden = false;
};

// What deployment.prompt_wait_steps does.
enum class PromptWait { kNone, kPoll, kInterval, kTogether };

// Texts with <placeholders>, each under the name of a feature in engine_features.cpp. An empty text
// says that the release has the feature, and needs no flag for it.
using Templates = std::vector<std::pair<std::string, std::string>>;
using FeatureNames = std::vector<std::string>;

struct EngineRelease {
  Engine engine = Engine::kVllm;
  std::string version;
  std::string date;
  std::string engine_costs;
  std::string vendor;

  Batching batching = Batching::kDecodeFirst;
  bool chunked_prefill = true;
  bool graphs_with_prompts = false;
  bool overlap_scheduling = true;
  bool prefix_cache = true;
  bool trim_windows = true;
  int block_tokens = 1;
  int latent_block_tokens = 1;
  std::vector<GpuDefaults> gpus;
  bool graphs_follow_requests = false;
  bool budget_is_prompt_chunk = false;
  AllToAll default_all_to_all = AllToAll::kGatherScatter;
  Balancer dp_balancer = Balancer::kRoundRobin;
  PromptWait prompt_wait = PromptWait::kNone;
  double reply_reserve = 1;
  double dp_reply_reserve = 1;
  FeatureNames prompt_graphs_off_with;
  FeatureNames overlap_off_with;
  FeatureNames prefix_cache_off_with;

  MemoryRule memory_rule = MemoryRule::kEverything;
  std::optional<double> memory_fraction;
  bool fraction_covers_graphs = false;
  bool fraction_covers_context = false;
  double logit_bytes = 8;  // FP32, and a copy for sampling
  int moe_chunk_tokens = 16384;
  double windowed_pool_share = 0;
  double state_pool_share = 0;
  bool logs_capacity_by_context = false;

  LowLatencyRules low_latency;
  std::vector<int> one_sided_top_k;
  FeatureNames dual_batch_needs;
  std::vector<std::string> dual_batch_families;
  bool refuses_requests_above_budget = false;
  bool needs_context_in_kv = false;

  bool starts_from_head = false;
  Templates before;
  Templates environment;
  Templates flags;
  Templates config;
  Templates router;
  Templates also_read;
  Templates aliases;

  // Such as "vllm 0.35.0".
  std::string name() const;
  GpuDefaults defaults_for(const Gpu& gpu) const;
};

// Oldest first.
std::span<const EngineRelease> engine_releases(Engine engine);

// Whether the text begins with a version, as "v0.19.2rc1" does, or with a date, as "2026-03" does.
bool is_version_or_date(std::string_view text);

// 12 x the year + the month from 0, if the text begins with a date.
std::optional<int> month_of(std::string_view text);

// The last release that is not after that version or date, or else the first. With neither, the
// newest.
const EngineRelease& engine_release(Engine engine, std::string_view version_or_date);
const EngineRelease& engine_release(const Deployment& deployment);

// A warning if the deployment's version is outside the known releases; otherwise empty.
std::string unknown_release_warning(const Deployment& deployment);

}  // namespace moesim::detail
