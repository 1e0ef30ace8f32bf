#include "sim/scenario/launch_rules.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "sim/scenario/working_memory.hpp"

namespace moesim {
namespace detail {
namespace {

// DeepEP's kernels are compiled for these alone.
constexpr std::array kNormalRanks{2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 144, 160};
constexpr std::array kLowLatencyHiddenSizes{2048, 2560, 3072, 4096, 5120, 6144, 7168, 8192};
constexpr int kLowLatencyTopK = 11;
constexpr int kFp8Block = 128;  // weights along each side

struct Refusals {
  template <class... Values>
  void when(bool holds, fmt::format_string<Values...> reason, Values&&... values) {
    if (holds) all.push_back(fmt::format(reason, std::forward<Values>(values)...));
  }

  std::vector<std::string> all;
};

template <class Range, class Value>
bool is_among(const Value& value, const Range& range) {
  return std::ranges::find(range, value) != std::end(range);
}

void check_features(const PoolSetup& setup, Refusals& refusals) {
  const EngineRelease& release = setup.release;
  const bool amd = setup.node.gpu.from_amd();
  refusals.when(!release.vendor.empty() && amd != (release.vendor == "amd"),
                "{} does not run on {} GPUs; choose another engine",
                name_of(kEngines, release.engine), amd ? "AMD's" : "NVIDIA's");
  for (const EngineFeature& feature : engine_features()) {
    if (feature.lacking != Lacking::kRefused || !feature.wanted(setup) ||
        has_feature(release, feature.name)) {
      continue;
    }
    const auto later = engine_releases(release.engine);
    const auto first = std::ranges::find_if(
        later, [&](const EngineRelease& each) { return has_feature(each, feature.name); });
    refusals.when(true, "{} has no {}{}", release.name(), feature.text,
                  first == later.end() ? "" : ", or set engine_version to " + first->version);
  }
}

void check_deepep(const PoolSetup& setup, Refusals& refusals) {
  const Pool& pool = setup.pool;
  const Node& node = setup.node;
  const bool low_latency = pool.all_to_all != AllToAll::kDeepEpNormal;
  // A decode server never changes to normal mode.
  const bool normal = pool.all_to_all == AllToAll::kDeepEpNormal ||
                      (pool.all_to_all == AllToAll::kDeepEp && pool.phase != Phase::kDecode);
  refusals.when(node.nvlink != Nvlink::kSwitch || node.gpu.from_amd(),
                "DeepEP needs NVIDIA GPUs on an NVLink switch; remove all_to_all");
  refusals.when(node.gpu.fp8_tflops == 0 && (low_latency || setup.hosts() > 1),
                "before Hopper, DeepEP has only its normal mode, on one host; remove all_to_all");
  refusals.when(normal && !is_among(pool.ep, kNormalRanks),
                "DeepEP's normal mode has no kernels for {} ranks; set ep to one of {}", pool.ep,
                fmt::join(kNormalRanks, ", "));
  if (!low_latency) return;
  const int hidden = routed_hidden(setup.model);
  const bool padded =
      setup.release.low_latency.pads_hidden && hidden < kLowLatencyHiddenSizes.back();
  refusals.when(!padded && !is_among(hidden, kLowLatencyHiddenSizes),
                "DeepEP's low-latency mode has no kernels for a hidden size of {}; choose another "
                "all_to_all",
                hidden);
  refusals.when(setup.model.experts.top_k > kLowLatencyTopK,
                "DeepEP's low-latency mode sends a token to at most {} experts, not {}; choose "
                "another all_to_all",
                kLowLatencyTopK, setup.model.experts.top_k);
}

void check_dual_batch(const PoolSetup& setup, Refusals& refusals) {
  const EngineRelease& release = setup.release;
  if (!setup.pool.dual_batch_overlap || !has_feature(release, "dual_batch_overlap")) return;
  refusals.when(!setup.wants_any(release.dual_batch_needs),
                "dual_batch_overlap needs a backend that can overlap; set all_to_all to {}",
                fmt::join(release.dual_batch_needs, " or "));
  const std::string& family = setup.model.family;
  refusals.when(!release.dual_batch_families.empty() && !family.empty() &&
                    !is_among(family, release.dual_batch_families),
                "{} has no dual-batch overlap for this model's family; remove dual_batch_overlap",
                release.name());
}

// A slice must hold whole blocks, or whole groups, of the weights that share a scale.
void check_slices(const PoolSetup& setup, const Model& served, Refusals& refusals) {
  const Pool& pool = setup.pool;
  const auto check = [&](std::string_view part, int width, WeightFormat format, int slices,
                         std::string_view fix) {
    const int unit = format.block_scaled ? kFp8Block : format.group_size;
    if (unit <= 0 || slices == 1 || width % unit != 0) return;
    refusals.when(width % (unit * slices) != 0,
                  "{} of width {} in {} slices is no multiple of the {} weights that share a "
                  "scale in this {} checkpoint; {}",
                  part, width, slices, unit,
                  format.block_scaled ? "block-FP8" : name_of(kDtypes, format.dtype), fix);
  };
  const Precision& precision = served.precision;
  check("an expert", served.experts.width, precision.experts, pool.slices(),
        "set ep to tp x dp, or lower tp");
  if (!pool.exchanges_tokens())
    check("the shared expert", served.experts.shared_width, precision.dense, pool.tp, "lower tp");
  if (served.dense_layers() > 0)
    check("a dense FFN", served.dense_width, precision.dense, pool.tp, "lower tp");
}

void check_layout(const PoolSetup& setup, Refusals& refusals) {
  const Pool& pool = setup.pool;
  const Attention& attention = setup.model.attention;
  refusals.when(
      !attention.latent() && attention.kv_heads % pool.tp != 0 && pool.tp % attention.kv_heads != 0,
      "tp {} can neither share out nor copy {} KV heads evenly; choose a divisor or a "
      "multiple",
      pool.tp, attention.kv_heads);
  refusals.when(pool.replica_gpus() % setup.hosts() != 0,
                "{} GPUs do not divide over {} hosts; choose a multiple of {}", pool.replica_gpus(),
                setup.hosts(), setup.node.host_gpus());
  refusals.when(setup.wants("uneven_experts") && has_feature(setup.release, "uneven_experts") &&
                    setup.wants_any({"token_exchange", "balanced_placement"}),
                "{} experts and copies do not divide over {} ranks; change ep or "
                "placement.redundant_experts",
                setup.expert_slots(), pool.ep);
}

// vLLM divides only the KV that tp would hold more than once.
void check_context_parallel(const PoolSetup& setup, Refusals& refusals) {
  const Attention& attention = setup.model.attention;
  const int copies =
      attention.latent() ? setup.pool.tp : setup.pool.tp / std::max(1, attention.kv_heads);
  if (setup.deployment.engine != Engine::kVllm || setup.pool.cp == 1 || setup.pool.cp <= copies)
    return;
  refusals.all.push_back(
      fmt::format("vLLM takes a cp of at most tp / the {} KV heads; lower cp, or raise tp",
                  attention.kv_heads));
}

void check_limits(const PoolSetup& setup, const MemoryPlan& memory, Refusals& refusals) {
  const Pool& pool = setup.pool;
  const EngineRelease& release = setup.release;
  refusals.when(
      release.refuses_requests_above_budget && pool.max_batch_requests > pool.max_batch_tokens,
      "{} refuses max_batch_requests {} above max_batch_tokens {}; lower it", release.name(),
      pool.max_batch_requests, pool.max_batch_tokens);
  const std::optional<int> context = setup.deployment.max_context_tokens;
  if (!context) return;
  refusals.when(*context > setup.model.max_context,
                "max_context_tokens {} is beyond the model's context of {}; lower it", *context,
                setup.model.max_context);
  if (!release.needs_context_in_kv) return;
  refusals.when(!memory.holds(*context),
                "one request of max_context_tokens {} needs {:.1f} GB of KV, and a GPU has {:.1f}; "
                "lower it, or use more GPUs",
                *context, in_gb(memory.footprint.of(*context)), in_gb(memory.kv));
  refusals.when(!setup.deployment.chunked_prefill && *context > pool.max_batch_tokens,
                "without chunked_prefill, max_batch_tokens must reach max_context_tokens {}; "
                "raise it",
                *context);
}

void check_working_memory(const PoolSetup& setup, const MemoryPlan& memory, Refusals& refusals) {
  const LowLatencyRules& rules = setup.release.low_latency;
  const int tokens = low_latency_tokens(setup);
  const Bytes buffer = low_latency_buffer(setup, tokens);
  const char* limit =
      !rules.sized_by_decodes ? "max_batch_tokens"
      : setup.pool.all_to_all == AllToAll::kDeepEpLowLatency && setup.pool.phase != Phase::kDecode
          ? "max_batch_tokens and max_batch_requests"
          : "max_batch_requests";
  if (rules.most_tokens > 0 && tokens > rules.most_tokens) {
    refusals.when(true,
                  "{} sends at most {} tokens a GPU in DeepEP's low-latency mode, and would fail "
                  "on a full step of {}; lower {}",
                  setup.release.name(), rules.most_tokens, tokens, limit);
  } else if (buffer > kLargestLowLatencyBuffer || (tokens > 0 && memory.overflow > Bytes{})) {
    refusals.when(true,
                  "DeepEP's low-latency mode needs a buffer of {:.1f} GB on each GPU for {} "
                  "tokens, which is more than {}; lower {}",
                  in_gb(buffer), tokens,
                  buffer > kLargestLowLatencyBuffer ? "it can address" : "is free", limit);
  } else {
    refusals.when(memory.overflow > Bytes{},
                  "the experts' workspace for the tokens of all {} ranks takes {:.1f} GB more than "
                  "is simulated, and leaves no room for KV; lower max_batch_tokens{}",
                  setup.pool.dp, in_gb(memory.overflow),
                  setup.pool.exchanges_tokens() ? "" : ", or set all_to_all");
  }
  refusals.when(memory.unreserved > Bytes{},
                "memory_fraction leaves {:.1f} GB too little for the graphs and the buffers of "
                "all_to_all; lower it",
                in_gb(memory.unreserved));
}

}  // namespace

std::vector<std::string> exchange_refusals(const PoolSetup& setup) {
  const Pool& pool = setup.pool;
  const Node& node = setup.node;
  if (!pool.exchanges_tokens() || pool.all_to_all == AllToAll::kNccl) return {};
  Refusals refusals;
  refusals.when(pool.slices() > 1, "{} needs whole experts; set ep to tp x dp",
                name_of(kAllToAlls, pool.all_to_all));
  if (pool.all_to_all == AllToAll::kMori) {
    refusals.when(!node.gpu.from_amd(), "MORI runs only on AMD's GPUs; remove all_to_all");
  } else if (pool.all_to_all == AllToAll::kNvlinkOneSided) {
    const std::vector<int>& known = setup.release.one_sided_top_k;
    refusals.when(node.nvlink != Nvlink::kSwitch || pool.stage_gpus() > node.gpus_per_domain(),
                  "the one-sided exchange needs all ranks on one NVLink switch; choose another "
                  "all_to_all");
    refusals.when(!known.empty() && !is_among(setup.model.experts.top_k, known),
                  "the one-sided exchange has no kernels for top-{}; choose another all_to_all",
                  setup.model.experts.top_k);
  } else if (pool.all_to_all == AllToAll::kMegaMoe) {
    refusals.when(node.gpu.architecture != "blackwell" || node.nvlink != Nvlink::kSwitch ||
                      pool.stage_gpus() > node.gpus_per_domain(),
                  "MegaMoE needs Blackwell GPUs on one NVLink switch; choose another all_to_all");
    refusals.when(served_model(setup.scenario).precision.experts.dtype != Dtype::kMxfp4,
                  "MegaMoE needs experts in MXFP4; choose another all_to_all");
  } else {
    check_deepep(setup, refusals);
  }
  return refusals.all;
}

bool can_exchange_by(AllToAll exchange, const Scenario& scenario, Pool pool) {
  pool.all_to_all = exchange;
  const PoolSetup setup(scenario, pool);
  return has_feature(setup.release, name_of(kAllToAlls, exchange)) &&
         exchange_refusals(setup).empty();
}

std::vector<std::string> launch_refusals(const PoolSetup& setup, const Model& served,
                                         const MemoryPlan& memory) {
  if (served.vision) return {};  // no release's rules are about such a model
  Refusals refusals;
  check_features(setup, refusals);
  std::ranges::move(exchange_refusals(setup), std::back_inserter(refusals.all));
  check_working_memory(setup, memory, refusals);
  check_dual_batch(setup, refusals);
  check_slices(setup, served, refusals);
  check_layout(setup, refusals);
  check_context_parallel(setup, refusals);
  check_limits(setup, memory, refusals);
  return refusals.all;
}

int context_limit(const PoolSetup& setup, const MemoryPlan& memory) {
  constexpr double kMargin = 0.9;  // an assumption, for the error of the KV's size
  constexpr int kRound = 256;
  if (const auto given = setup.deployment.max_context_tokens) return *given;
  int tokens = setup.model.max_context;
  if (setup.release.needs_context_in_kv && !setup.deployment.chunked_prefill)
    tokens = std::min(tokens, setup.pool.max_batch_tokens);
  while (tokens > kRound && memory.footprint.of(tokens) > kMargin * memory.kv)
    tokens = (tokens - tokens / 64 - 1) / kRound * kRound;
  return tokens;
}

std::int64_t kv_capacity_tokens(const PoolSetup& setup, const MemoryPlan& memory) {
  const KvFootprint& footprint = memory.footprint;
  Bytes token = footprint.per_token;
  if (setup.release.logs_capacity_by_context) {
    // A windowed layer also holds the chunk that is being computed.
    const int context = context_limit(setup, memory);
    KvFootprint longest = footprint;
    longest.window += setup.pool.max_batch_tokens;
    token = longest.of(context) / context;
  } else if (!memory.cached) {
    token = footprint.of(1) - footprint.fixed;  // in every layer, whatever its window
  }
  if (footprint.of(1) == footprint.fixed) return 0;
  const auto tokens = static_cast<std::int64_t>(memory.kv / token);
  return tokens - tokens % std::max(1, setup.deployment.block_tokens);
}

}  // namespace detail

LaunchCheck check_launch(const Scenario& scenario) {
  const Model served = served_model(scenario);
  const auto pools = detail::pools_of(scenario.deployment);
  LaunchCheck check{.release = detail::engine_release(scenario.deployment).name()};
  for (const auto& each : pools) {
    for (const std::string& reason : detail::launch_refusals(
             {scenario, *each.pool}, served, plan_memory(scenario, served, *each.pool))) {
      const char* pool = each.role == Role::kPrefill ? "prefill" : "decode";
      warn_once(check.reasons,
                pools.size() > 1 ? fmt::format("in the {} pool, {}", pool, reason) : reason);
    }
  }
  check.possible = check.reasons.empty();
  return check;
}

void describe(Fields& fields, LaunchCheck& check) {
  fields.flag({"possible", "That release would start this deployment"}, check.possible);
  fields.texts({"reasons", "Why it would not, each with its fix"}, check.reasons);
  fields.text({"release", "The engine release whose rules were applied"}, check.release);
}

}  // namespace moesim
