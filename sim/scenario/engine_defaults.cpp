#include "sim/scenario/engine_defaults.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "sim/scenario/launch_rules.hpp"
#include "sim/scenario/layout.hpp"
#include "sim/scenario/working_memory.hpp"

namespace moesim::detail {
namespace {

// The release's own exchange, where it would choose it.
AllToAll default_exchange(const Scenario& scenario, Pool pool) {
  const PoolSetup setup(scenario, pool);
  pool.all_to_all = setup.release.default_all_to_all;
  if (pool.dp == 1 || pool.ep != pool.stage_gpus() || pool.dual_batch_overlap ||
      scenario.model.vision || !pool.exchanges_tokens() || setup.wants("uneven_experts")) {
    return AllToAll::kGatherScatter;
  }
  if (pool.all_to_all == AllToAll::kNvlinkOneSided) {
    const WeightFormat experts = served_model(scenario).precision.experts;
    const bool has_kernels =
        experts.dtype == Dtype::kBf16 || experts.dtype == Dtype::kNvfp4 || experts.block_scaled;
    if (!has_kernels || setup.node.gpu.architecture != "blackwell") return AllToAll::kGatherScatter;
  }
  return exchange_refusals(setup).empty() ? pool.all_to_all : AllToAll::kGatherScatter;
}

void fill_batch_limits(const Scenario& scenario, Pool& pool) {
  const PoolSetup setup(scenario, pool);
  const EngineRelease& release = setup.release;
  const GpuDefaults defaults = release.defaults_for(setup.node.gpu);
  const LowLatencyRules& deepep = release.low_latency;
  const int exchanged = deepep.default_tokens * (deepep.sized_by_decodes ? pool.tp : 1);
  const bool cuts_prompts = setup.deployment.chunked_prefill || pool.phase == Phase::kDecode;
  if (pool.max_batch_tokens == 0) {
    pool.max_batch_tokens = defaults.max_batch_tokens;
    if (setup.budget_is_prompt_chunk() && cuts_prompts) pool.max_batch_tokens /= pool.dp;
    if (pool.all_to_all == AllToAll::kDeepEpLowLatency && exchanged > 0 && cuts_prompts)
      pool.max_batch_tokens = std::min(pool.max_batch_tokens, exchanged);
    pool.max_batch_tokens = std::max(pool.max_batch_tokens, setup.decode_tokens());
  }
  if (pool.max_batch_requests > 0) return;
  pool.max_batch_requests = defaults.max_batch_requests;
  if (release.refuses_requests_above_budget)
    pool.max_batch_requests = std::min(pool.max_batch_requests, pool.max_batch_tokens);
  if (deepep.sized_by_decodes && pool.phase != Phase::kPrefill && low_latency_tokens(setup) > 0)
    pool.max_batch_requests = std::min(pool.max_batch_requests, exchanged / setup.decode_tokens());
}

int default_graph_tokens(const PoolSetup& setup, const GpuDefaults& defaults) {
  constexpr int kNarrowGpus = 4;
  const Pool& pool = setup.pool;
  int requests = defaults.graph_requests;
  if (requests == 0) {
    return std::min({2 * pool.max_batch_requests * setup.decode_tokens(), defaults.graph_tokens,
                     pool.max_batch_tokens});
  }
  if (pool.stage_gpus() < kNarrowGpus && defaults.narrow_graph_requests > 0)
    requests = defaults.narrow_graph_requests;
  if (setup.release.graphs_follow_requests &&
      pool.max_batch_requests != defaults.max_batch_requests) {
    requests = pool.max_batch_requests;
  }
  return std::min(requests, setup.most_requests()) * setup.decode_tokens();
}

// SGLang's reserve for activations and graphs. The sums are those of its server_args.py, in MiB.
Bytes sglang_reserve(const PoolSetup& setup, const GpuDefaults& defaults) {
  const Pool& pool = setup.pool;
  if (defaults.reserve_gib > 0) {
    return mebibytes(1024 *
                     (defaults.reserve_gib + pool.replica_gpus() / 2.0 + (pool.dp > 1 ? 4 : 0)));
  }
  const double graphed = setup.deployment.graph_tokens(pool, false) / (1.0 * setup.decode_tokens());
  const bool deepep = setup.wants_any({"deepep", "deepep_normal", "deepep_low_latency"});
  double mib = 512 + 1.5 * std::max(2048.0, 1.0 * pool.max_batch_tokens * pool.dp) +
               128.0 * pool.replica_gpus() + 2 * graphed;
  if (pool.dp > 1 && pool.phase != Phase::kPrefill)
    mib += (graphed > 300 ? 4.5 : 3) * graphed * pool.dp;
  if (const int prompts = setup.deployment.graph_tokens(pool, true); prompts > 0) {
    mib +=
        (setup.model.attention.latent() ? 1536 : 8 * captured_sizes(prompts)) + (deepep ? 1024 : 0);
  }
  if (setup.node.gpu.memory() > mebibytes(60 * 1024)) mib = std::max(mib, 10240.0);
  return mebibytes(mib + (deepep && graphed > 0 ? 2048 : 0));
}

double fraction_leaving(Bytes reserve, const Gpu& gpu) {
  constexpr double kLeastFraction = 0.01;
  return std::max(kLeastFraction, std::round((1 - reserve / gpu.memory()) * 1000) / 1000);
}

// An assumption: a quarter more than the estimate of the working memory, and an eighth of the GPU.
double tuned_fraction(const PoolSetup& setup) {
  const WorkingMemory working = working_memory(setup, served_model(setup.scenario));
  const Gpu& gpu = setup.node.gpu;
  const Bytes reserve = std::max(1.25 * (working.activations + working.graphs + working.exchange),
                                 std::min(gpu.memory() / 8, mebibytes(10240)));
  return fraction_leaving(std::min(reserve, gpu.memory() / 2), gpu);
}

// The engine's own, unless that would not start: its reserve grows with dp until no KV is left,
// and does not grow with DeepEP's buffer.
double fraction_from_reserve(const Scenario& scenario, Pool pool) {
  constexpr double kFewTokens = 16384;  // of KV on a rank; an assumption
  const PoolSetup setup(scenario, pool);
  const Bytes reserve = sglang_reserve(setup, setup.release.defaults_for(setup.node.gpu));
  const double own = fraction_leaving(reserve, setup.node.gpu);
  if (layout_problem(scenario, pool)) return own;
  pool.memory_fraction = own;
  const MemoryPlan plan = plan_memory(scenario, served_model(scenario), pool);
  if (plan.unreserved > Bytes{}) return std::min(own, tuned_fraction(setup));
  return plan.holds(kFewTokens) ? own : std::max(own, tuned_fraction(setup));
}

}  // namespace

void fill_graph_limits(const Scenario& scenario, Pool& pool) {
  const PoolSetup setup(scenario, pool);
  const GpuDefaults defaults = setup.release.defaults_for(setup.node.gpu);
  if (!pool.graph_max_tokens) pool.graph_max_tokens = default_graph_tokens(setup, defaults);
  const bool latent = setup.model.attention.latent() && defaults.latent_prompt_graph_tokens > 0;
  const int own = latent ? defaults.latent_prompt_graph_tokens : defaults.prompt_graph_tokens;
  if (pool.prompt_graph_max_tokens || own == 0 || scenario.model.vision) return;
  const bool off =
      pool.graph_max_tokens == 0 || setup.wants_any(setup.release.prompt_graphs_off_with);
  pool.prompt_graph_max_tokens = off ? 0 : std::min(own, pool.max_batch_tokens);
}

void fill_engine_defaults(const Scenario& scenario, Pool& pool) {
  if (std::exchange(pool.all_to_all_is_open, false) && !pool.exchanges_tokens())
    pool.all_to_all = default_exchange(scenario, pool);
  fill_batch_limits(scenario, pool);
  fill_graph_limits(scenario, pool);
  if (!pool.memory_fraction)
    pool.memory_fraction = engine_release(scenario.deployment).memory_fraction;
  if (!pool.memory_fraction) pool.memory_fraction = fraction_from_reserve(scenario, pool);
}

void tune_defaults(const Scenario& scenario, const Pool& given, Pool& pool) {
  const PoolSetup setup(scenario, pool);
  const GpuDefaults defaults = setup.release.defaults_for(setup.node.gpu);
  if (given.max_batch_tokens == 0 && pool.phase == Phase::kPrefill &&
      pool.all_to_all != AllToAll::kDeepEpLowLatency) {
    pool.max_batch_tokens = std::max(pool.max_batch_tokens, defaults.max_batch_tokens);
  }
  const int graphed = defaults.tuned_graph_requests;
  if (!given.graph_max_tokens && graphed > 0)
    pool.graph_max_tokens = std::min(graphed, setup.most_requests()) * setup.decode_tokens();
  if (!given.memory_fraction && !setup.release.memory_fraction && pool.dp > 1)
    pool.memory_fraction = tuned_fraction(setup);
}

int default_block_tokens(const Scenario& scenario) {
  const EngineRelease& release = engine_release(scenario.deployment);
  return scenario.model.attention.latent() ? release.latent_block_tokens : release.block_tokens;
}

Profile release_profile(const Deployment& deployment, const Node& node) {
  const EngineRelease& release = engine_release(deployment);
  Profile profile = default_profile(node.gpu, name_of(kEngines, deployment.engine));
  if (release.engine_costs != engine_releases(deployment.engine).back().engine_costs)
    profile.engine_costs = engine_costs_catalog().load<EngineCosts>(release.engine_costs);
  return profile;
}

Profile profile_in_use(const Scenario& scenario, const Pool& pool) {
  const std::optional<Profile>& main = scenario.deployment.pool.profile;
  if (pool.profile && !(pool.profile->own_runs && pool.profile->own_runs->built_in_timings))
    return *pool.profile;
  Profile profile = release_profile(scenario.deployment, scenario.node_of(pool));
  if (pool.profile) {
    if (pool.profile->gpu == profile.gpu && pool.profile->engine == profile.engine)
      return *pool.profile;
    profile.own_runs = pool.profile->own_runs;
  } else if (main) {
    if (!pool.node) profile.node_scales = main->node_scales;
    profile.own_runs = main->own_runs;
  }
  return profile;
}

}  // namespace moesim::detail
