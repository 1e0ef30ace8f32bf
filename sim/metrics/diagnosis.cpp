#include "sim/metrics/diagnosis.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "sim/metrics/slo_checks.hpp"
#include "sim/steady/timescales.hpp"

namespace moesim {
namespace {

// What counts as a symptom. These are judgements, not measurements.
constexpr double kHighDropRate = 0.01;
constexpr double kSpike = 3;                // P99 / median
constexpr double kSlowFirstTokenMs = 2000;  // at P95, where the SLO sets no limit
constexpr double kWaitingShare = 0.3;       // of a step, spent on the slowest rank
constexpr double kUnevenReplicas = 0.3;     // the idlest one's busy share / the busiest one's
constexpr double kFullKv = 0.95;
constexpr double kLaunchingShare = 0.3;  // of a step, spent on overhead
constexpr double kSurelySeen = 200;  // an even share of assignments, at which none is no accident

using MaybeFinding = std::optional<Finding>;

const Incident* hardware_incident(const Result& result) {
  for (const Incident& incident : result.incidents) {
    if (!incident.kind.starts_with("expert")) return &incident;
  }
  return nullptr;
}

double fullest_kv(const Result& result) {
  double share = 0;
  for (const ReplicaResult& replica : result.replicas)
    share = std::max(share, replica.kv_peak_share);
  return share;
}

MaybeFinding blame_fault(const Result& result) {
  const Incident* incident = hardware_incident(result);
  if (incident == nullptr) return {};
  return Finding{
      {},
      "a fault",
      fmt::format("a {} fault struck {} at {:.1f} s, and {} requests were retried", incident->kind,
                  incident->target, incident->at_s, result.requests.retried),
      "raise deployment.replicas, or shorten faults.heartbeat_timeout_s"};
}

MaybeFinding blame_loading(const Result& result) {
  const double share =
      result.request_time.loading / std::max(result.request_time.total(), Seconds{1e-12});
  const Counters& counters = result.counters;
  if (counters.expert_loads > 0 && share > 0.1) {
    return Finding{{},
                   "experts load on demand",
                   fmt::format("{} loads took {:.0f}% of the time in steps", counters.expert_loads,
                               100 * share),
                   "raise placement.residency.experts, or set its on_miss to stand_in"};
  }
  if (counters.rebalances > 0 && share > 0.1) {
    return Finding{
        {},
        "rebalancing pauses the replica",
        fmt::format("{} rebalances moved {:.0f} GB", counters.rebalances, counters.rebalanced_gb),
        "raise placement.rebalance.interval_steps"};
  }
  const std::optional<ColdStart>& cold = result.scenario.deployment.cold_start;
  if (!cold) return {};
  const double wait_ms =
      1e3 * std::max(0.0, counters.cold_load_s - cold->lead_s) + cold->router_warmup_ms;
  if (wait_ms < result.latency_ms.ttft.max / 2) return {};
  return Finding{
      {},
      "a cold start",
      fmt::format("the weights took {:.1f} s to load and the router {:.0f} ms to warm up",
                  counters.cold_load_s, cold->router_warmup_ms),
      "raise deployment.cold_start.lead_s, and set its warm_when_idle"};
}

MaybeFinding blame_memory(const Result& result) {
  if (fullest_kv(result) < kFullKv && result.requests.preemptions == 0) return {};
  return Finding{
      {},
      "KV memory is full",
      fmt::format("it reached {:.0f}% of {:.1f} GB, with {} preemptions", 100 * fullest_kv(result),
                  result.memory.kv_capacity_gb, result.requests.preemptions),
      result.scenario.deployment.kv_dtype == Dtype::kFp8
          ? "raise deployment.memory_fraction, or add GPUs"
          : "set deployment.kv_dtype to fp8, raise memory_fraction, or add GPUs"};
}

// A turn's prompt repeats all the turns before it, so with n turns a cache could serve about
// (n - 1) / (n + 1) of the prompts, and more with a system prompt.
MaybeFinding blame_cache_misses(const Result& result) {
  constexpr double kMostMisses = 2;  // times those that no cache could avoid
  const Scenario& scenario = result.scenario;
  const double turns = detail::session_shape(scenario.workload).weighted_turns;
  const SteadyState& steady = result.lasting();
  const double hit_rate = steady.completed > 0 ? steady.prefix_hit_rate : result.prefix_hit_rate;
  if (scenario.deployment.phase == Phase::kDecode || 1 - hit_rate <= kMostMisses * 2 / (turns + 1))
    return {};
  const bool scattered = scenario.deployment.load_balancer != Balancer::kCacheAware &&
                         result.replicas.size() * scenario.deployment.pool.dp > 1;
  Finding finding{
      {},
      "sessions' histories are computed again",
      fmt::format(
          "the prefix cache serves {:.0f}% of the prompt tokens, of at least {:.0f}% that repeat",
          100 * hit_rate, 100 * (turns - 1) / (turns + 1)),
      scattered ? "set deployment.load_balancer to cache_aware" : "add GPUs, for a larger cache"};
  if (!scenario.deployment.prefix_cache) finding.remedy = "set deployment.prefix_cache";
  return finding;
}

// Beyond the largest graph, a step takes as long as the host needs to launch its kernels.
MaybeFinding blame_graphs(const Result& result) {
  const Deployment& deployment = result.scenario.deployment;
  const Pool& pool = deployment.pool;
  const double share =
      result.step_time.overhead / std::max(result.step_time.total(), Seconds{1e-12});
  const double tokens =
      std::ceil(std::ranges::max(result.series.running) * (1 + deployment.draft_tokens()) /
                    (pool.dp * pool.replicas * pool.pp) -
                1e-6);
  const int largest = pool.graph_max_tokens.value_or(0);
  if (share < kLaunchingShare || tokens <= largest) return {};
  return Finding{
      {},
      "decode steps outgrow the CUDA graphs",
      fmt::format("{:.0f} tokens decode on a rank, deployment.graph_max_tokens is {}, and launches "
                  "and scheduling take {:.0f}% of a step",
                  tokens, largest, 100 * share),
      "raise deployment.graph_max_tokens"};
}

MaybeFinding outside_cause(const Result& result) {
  for (const auto blame : {blame_fault, blame_loading, blame_cache_misses, blame_memory}) {
    if (MaybeFinding finding = blame(result)) return finding;
  }
  return {};
}

Finding blame_queue(const Result& result) {
  const Pool& pool = result.scenario.deployment.pool;
  const std::vector<double>& running = result.series.running;
  const double most = *std::max_element(running.begin(), running.end());
  const double limit = 1.0 * pool.max_batch_requests * pool.dp * pool.replicas;
  const double queue_ms = result.latency_ms.queue.p95;
  if (most > 0.9 * limit) {
    return {
        {},
        "the batch limit is reached",
        fmt::format("{:.0f} requests ran at once, and P95 queueing is {:.0f} ms", limit, queue_ms),
        "raise deployment.max_batch_requests, or add replicas"};
  }
  return {{},
          "requests come faster than prompts are computed",
          fmt::format("P95 queueing is {:.0f} ms, with the GPUs {:.0f}% busy", queue_ms,
                      100 * result.busy_share),
          "raise deployment.replicas or max_batch_tokens, or lower the load"};
}

Finding named(std::string symptom, Finding finding) {
  finding.symptom = std::move(symptom);
  return finding;
}

MaybeFinding overload(const Result& result) {
  if (!result.overloaded) return {};
  return named("overload", outside_cause(result).value_or(blame_queue(result)));
}

MaybeFinding slow_first_token(const Result& result) {
  const Latencies& latency = judged_latencies(result);
  bool limited = false;
  bool slow = false;
  for (const SloCheck& check : result.slo.checks) {
    limited = limited || detail::limited_figure(check.key).starts_with("ttft");
    slow = slow || (detail::limited_figure(check.key).starts_with("ttft") && !check.met);
  }
  if (result.overloaded || !(limited ? slow : latency.ttft.p95 > kSlowFirstTokenMs)) return {};
  const Finding long_prompts{{},
                             "prompts take long to compute",
                             fmt::format("P95 is {:.0f} ms, of which queueing is at most {:.0f} ms",
                                         latency.ttft.p95, latency.queue.p95),
                             "raise deployment.tp or max_batch_tokens, or add deployment.prefill"};
  const bool queued = latency.queue.p95 > latency.ttft.p95 / 2;
  return named("slow first token",
               outside_cause(result).value_or(queued ? blame_queue(result) : long_prompts));
}

// A workload's own lengths spread its latencies, so the time for each token tells of a stall. The
// whole latency does too, where something stopped the replica.
MaybeFinding latency_spike(const Result& result) {
  const Summary& tpot = judged_latencies(result).tpot;
  const Summary& e2e = judged_latencies(result).e2e;
  const bool stalls = tpot.p99 > kSpike * tpot.p50;
  if (result.overloaded || (!stalls && e2e.p99 <= kSpike * e2e.p50)) return {};
  if (MaybeFinding cause = outside_cause(result)) return named("P99 spike", *cause);
  if (!stalls) return {};
  return Finding{
      "P99 spike", "long prompts hold up decoding",
      fmt::format("P99 TPOT is {:.1f} ms against a median of {:.1f}, and the longest gap {:.0f} ms",
                  tpot.p99, tpot.p50, result.latency_ms.itl.max),
      "lower deployment.max_batch_tokens, or add deployment.prefill"};
}

MaybeFinding slow_replies(const Result& result) {
  const auto missed = [](const SloCheck& check) {
    return !check.met && (detail::limited_figure(check.key).starts_with("tpot") ||
                          detail::limited_figure(check.key).starts_with("itl") ||
                          detail::limited_figure(check.key).starts_with("e2e"));
  };
  if (result.overloaded || std::ranges::none_of(result.slo.checks, missed)) return {};
  for (const auto blame : {outside_cause, blame_graphs}) {
    if (MaybeFinding cause = blame(result)) return named("slow replies", *cause);
  }
  const StepTime& time = result.request_time;
  if (result.latency_ms.queue.mean > in_ms(time.total()))
    return named("slow replies", blame_queue(result));
  static constexpr std::array<std::string_view, kStepParts.size()> kRemedies{
      "raise deployment.tp or replicas, or set kv_dtype to fp8",
      "spread the experts over more GPUs, narrow deployment.weight_dtype, or add replicas",
      "raise deployment.tp, or add deployment.speculative",
      "keep a replica inside one node, or set deployment.all_to_all",
      "add deployment.prefill, or balance the placement",
      "raise placement.residency.experts or rebalance.interval_steps",
      "set deployment.graphs_with_prompts, and raise prompt_graph_max_tokens above a prompt"};
  constexpr std::array<std::string_view, kStepParts.size()> kParts{"attention",
                                                                   "the experts",
                                                                   "the dense layers",
                                                                   "communication",
                                                                   "waiting for the slowest rank",
                                                                   "loading",
                                                                   "the engine's overhead"};
  const StepPart* largest = &largest_part_of(time);
  return Finding{
      "slow replies",
      fmt::format("the largest part of a step is {}", kParts[largest - kStepParts.begin()]),
      fmt::format("{:.0f}% of its time, with a TPOT of {:.1f} ms",
                  100 * (time.*largest->time) / time.total(), result.latency_ms.tpot.mean),
      std::string(kRemedies[largest - kStepParts.begin()])};
}

MaybeFinding slow_steps(const Result& result) {
  const MaybeFinding cause = blame_graphs(result);
  const bool told =
      slow_replies(result).value_or(Finding{}).cause == cause.value_or(Finding{}).cause;
  return cause && !told ? named("slow steps", *cause) : MaybeFinding{};
}

MaybeFinding high_drop_rate(const Result& result) {
  const RoutingResult& routing = result.routing;
  const std::optional<Capacity>& capacity = result.scenario.capacity;
  const bool missed = std::ranges::any_of(result.slo.checks, [](const SloCheck& check) {
    return check.key == "drop_rate" && !check.met;
  });
  if (routing.drop_rate <= kHighDropRate && !missed) return {};
  Finding finding{routing.drop_rate > kHighDropRate ? "drop rate over 1%"
                                                    : "drop rate over its limit"};
  const double experts = result.scenario.model.experts.count;
  const double rows = result.tokens_per_step * result.scenario.model.experts.top_k / experts;
  finding.evidence =
      fmt::format("{:.2f}% dropped, load CV {:.2f}, {:.1f} assignments an expert in a step",
                  100 * routing.drop_rate, routing.load_cv, rows);
  if (!capacity || 2 * result.counters.lost_to_faults > routing.dropped) {
    finding.cause = "experts have stopped, or are not loaded";
    finding.remedy = "set faults.heartbeat_timeout_s, and placement.redundant_experts";
  } else if (capacity->fixed || capacity->factor < 1) {
    finding.cause = "capacity is below what the large steps ask";
    finding.remedy = "set capacity.factor above 1, with no fixed capacity";
  } else if (routing.load_cv * routing.load_cv * rows > 1) {  // skew outweighs the binomial scatter
    finding.cause = "hot experts overflow";
    finding.remedy = R"(raise capacity.factor, or set capacity.attempts to "all")";
  } else {
    finding.cause = "chance and single requests fill small capacities";
    finding.remedy = R"(raise capacity.minimum or factor, or set capacity.attempts to "all")";
  }
  return finding;
}

MaybeFinding idle_gpus(const Result& result) {
  const auto [idlest, busiest] =
      std::minmax_element(result.replicas.begin(), result.replicas.end(),
                          [](const auto& a, const auto& b) { return a.busy_share < b.busy_share; });
  if (busiest->busy_share > 0.9 && idlest->busy_share < kUnevenReplicas * busiest->busy_share &&
      (idlest->pool != busiest->pool || hardware_incident(result) != nullptr)) {
    const Finding pools{
        {},
        "the pools are out of proportion",
        fmt::format("the {} pool is {:.0f}% busy, and the {} pool {:.0f}%", idlest->pool,
                    100 * idlest->busy_share, busiest->pool, 100 * busiest->busy_share),
        "move GPUs between deployment.replicas and deployment.prefill.replicas"};
    return named("idle GPUs", blame_fault(result).value_or(pools));
  }
  const double waiting =
      result.step_time.straggling / std::max(result.step_time.total(), Seconds{1e-12});
  if (waiting < kWaitingShare) return {};
  const std::string evidence = fmt::format(
      "{:.0f}% of a step is spent waiting; GPU load max / mean is {:.2f} "
      "over the run and {:.2f} in a step",
      100 * waiting, result.routing.gpu_imbalance, result.routing.step_imbalance);
  Finding finding{{},
                  "steps are too small or uneven to fill every rank",
                  evidence,
                  "lower deployment.dp and ep for more tp, or add deployment.prefill"};
  if (result.routing.gpu_imbalance > 1.5) {
    finding = {{},
               "hot experts share a GPU",
               evidence,
               R"(set placement.policy to "balanced", with placement.redundant_experts)"};
  }
  return named("idle GPUs", blame_fault(result).value_or(finding));
}

MaybeFinding unused_expert(const Result& result) {
  const ExpertLoad& load = result.detail.expert_load;
  std::int64_t unused = 0;
  std::string first;
  for (std::size_t layer = 0; layer < load.size(); ++layer) {
    if (mean(load[layer]) < kSurelySeen) continue;
    for (std::size_t expert = 0; expert < load[layer].size(); ++expert) {
      if (load[layer][expert] > 0) continue;
      if (unused++ == 0) first = fmt::format("expert {} of MoE layer {}", expert, layer);
    }
  }
  if (unused == 0) return {};
  const std::string evidence = fmt::format("{} got no token, nor did {} others", first, unused - 1);
  const auto of_expert = [](const Incident& incident) {
    return incident.kind.starts_with("expert");
  };
  if (std::any_of(result.incidents.begin(), result.incidents.end(), of_expert)) {
    return Finding{
        "expert at zero load", "it failed to load or has stopped", evidence,
        "reload it (a duration_s in faults.events), and add placement.redundant_experts"};
  }
  return Finding{"expert at zero load", "the router never chooses it", evidence,
                 "check routing.file or routing.load_cv; routing.noise spreads the load"};
}

}  // namespace

std::vector<Finding> diagnose(const Result& result) {
  std::vector<Finding> findings;
  for (const auto symptom : {overload, slow_first_token, latency_spike, slow_replies, slow_steps,
                             high_drop_rate, idle_gpus, unused_expert}) {
    if (MaybeFinding finding = symptom(result)) findings.push_back(std::move(*finding));
  }
  return findings;
}

}  // namespace moesim
