#include "planning/remedies/candidates.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "sim/scenario/engine_defaults.hpp"
#include "sim/scenario/launch_rules.hpp"
#include "sim/scenario/layout.hpp"

namespace moesim::detail {
namespace {

// A change is tried if what it acts on takes this share of a step, or is this full. Both are
// judgements: the simulation decides whether it helps.
constexpr double kNotableShare = 0.2;
constexpr double kNearlyFullShare = 0.85;

class Candidates {
 public:
  explicit Candidates(const Result& result)
      : result_(result),
        scenario_(result.scenario),
        deployment_(scenario_.deployment),
        pool_(deployment_.pool) {}

  std::vector<Settings> list() {
    if (shows({"overload", "slow", "P99", "idle"})) {
      for_cache_and_memory();
      for_steps();
      for_experts();
      for_waits();
      for_more_gpus();
    }
    if (shows({"drop"})) for_drops();
    return all_;
  }

 private:
  bool shows(std::initializer_list<std::string_view> symptoms) const {
    return std::ranges::any_of(result_.diagnosis, [&](const Finding& finding) {
      return std::ranges::any_of(symptoms,
                                 [&](auto each) { return finding.symptom.starts_with(each); });
    });
  }

  bool takes_much(Seconds StepTime::*part) const {
    return result_.step_time.*part > kNotableShare * result_.step_time.total();
  }

  template <class Value>
  void offer(bool wanted, std::string_view key, const Value& value) {
    if (wanted) all_.push_back({fmt::format("{}={}", key, value)});
  }

  // A run that ended before it filled shows neither full memory nor a full batch.
  bool may_fill_later() const { return result_.long_run && result_.overloaded; }

  void for_cache_and_memory() {
    if (scenario_.model.vision) return;
    const std::vector<RequestClass> classes = scenario_.workload.all_classes();
    const bool sessions =
        std::ranges::any_of(classes, [](auto& each) { return each.conversation.has_value(); });
    const bool repeats = sessions || result_.prefix_hit_rate > 0 ||
                         std::ranges::any_of(classes, &RequestClass::system_prompt_tokens);
    const bool several = result_.replicas.size() * pool_.dp * pool_.pp > 1;
    const Balancer balancer = deployment_.load_balancer;
    offer(repeats && !deployment_.prefix_cache, "deployment.prefix_cache", true);
    offer(repeats && several && deployment_.prefix_cache && balancer != Balancer::kCacheAware,
          "deployment.load_balancer", "cache_aware");
    offer(several && (balancer == Balancer::kRandom || balancer == Balancer::kRoundRobin),
          "deployment.load_balancer", "least_loaded");
    const bool short_of_kv =
        sessions || may_fill_later() ||
        std::ranges::max(result_.replicas, {}, &ReplicaResult::kv_peak_share).kv_peak_share >
            kNearlyFullShare;
    constexpr int kUsualHostGbPerGpu = 256;  // assumed: a server has 2 TB for 8 GPUs
    offer(repeats && short_of_kv && deployment_.prefix_cache && !deployment_.offloads_kv(),
          "deployment.kv_offload.host_gb", kUsualHostGbPerGpu * scenario_.cluster.node.gpus);
    offer(deployment_.kv_dtype != Dtype::kFp8 && (short_of_kv || takes_much(&StepTime::attention)),
          "deployment.kv_dtype", "fp8");
    offer(deployment_.dp_balancer == Balancer::kRoundRobin, "deployment.dp_balancer",
          "least_loaded");
    // A fraction that covers only weights and KV must leave room for the rest.
    constexpr double kHighFraction = 0.95;
    Pool tuned = pool_;
    if (engine_release(deployment_).memory_fraction) tuned.memory_fraction = kHighFraction;
    tune_defaults(scenario_, {}, tuned);
    offer(short_of_kv && pool_.memory_fraction < tuned.memory_fraction,
          "deployment.memory_fraction", tuned.memory_fraction.value_or(0));
  }

  void for_steps() {
    const double running = std::ranges::max(result_.series.running) / (pool_.dp * pool_.replicas);
    offer(running > kNearlyFullShare * pool_.max_batch_requests, "deployment.max_batch_requests",
          2 * pool_.max_batch_requests);
    const auto entry = entry_pool(deployment_);
    const std::string budget_key = fmt::format("{}.max_batch_tokens", entry.key);
    const int budget = entry.pool->max_batch_tokens;
    const double prompt =
        1.0 * result_.tokens.input / std::max<double>(1, result_.requests.completed);
    constexpr int kSmallBudget = 512;
    offer(shows({"overload", "slow first"}) && 8 * prompt > budget, budget_key, 2 * budget);
    offer(shows({"P99", "slow replies", "slow first"}) && budget >= 4 * kSmallBudget &&
              deployment_.chunked_prefill,
          budget_key, budget / 4);
    for (const auto& exchange : kAllToAlls) {
      offer(pool_.dp > 1 && !pool_.exchanges_tokens() && takes_much(&StepTime::communication) &&
                exchange.value != pool_.all_to_all &&
                can_exchange_by(exchange.value, scenario_, pool_),
            "deployment.all_to_all", exchange.name);
    }
    if (!takes_much(&StepTime::overhead)) return;
    const double decoding = running / pool_.pp * (1 + deployment_.draft_tokens());
    const auto graph_for = [](double tokens) {
      return std::bit_ceil(static_cast<unsigned>(std::ceil(tokens - 1e-6)));
    };
    offer(decoding > pool_.graph_max_tokens, "deployment.graph_max_tokens", graph_for(decoding));
    offer(!deployment_.overlap_scheduling, "deployment.overlap_scheduling", true);
    constexpr double kLargestGraph = 2048;  // tokens; assumed, as larger graphs take much memory
    const EngineRelease& release = engine_release(deployment_);
    const double step = decoding + prompt;
    if (deployment_.graph_tokens(pool_, true) >= step || step > kLargestGraph ||
        !has_feature(release, "prompt_graphs") || scenario_.model.vision) {
      return;
    }
    const bool apart = has_feature(release, "separate_prompt_graphs");
    all_.push_back({"deployment.graphs_with_prompts=true",
                    fmt::format("deployment.{}graph_max_tokens={}", apart ? "prompt_" : "",
                                std::max<int>(apart ? 0 : pool_.graph_max_tokens.value_or(0),
                                              graph_for(step)))});
  }

  void for_experts() {
    const bool wide = bytes_of(deployment_.weight_dtype.value_or(Dtype::kBf16)) > Bytes{1};
    offer(wide && !scenario_.model.vision && shows({"overload", "slow"}), "deployment.weight_dtype",
          "fp8");
    constexpr double kUneven = 1.1;  // max / mean of GPU load
    if (result_.routing.gpu_imbalance > kUneven && takes_much(&StepTime::straggling) &&
        scenario_.placement.policy != PlacementPolicy::kBalanced) {
      all_.push_back(
          {"placement.policy=balanced", fmt::format("placement.redundant_experts={}", pool_.ep)});
    }
  }

  void for_waits() {
    const PlacementSettings& placement = scenario_.placement;
    if (placement.residency) {
      offer(true, "placement.residency.experts",
            std::min(2 * placement.residency->experts, scenario_.model.experts.count));
      offer(placement.residency->on_miss == OnMiss::kWait, "placement.residency.on_miss",
            "stand_in");
    }
    if (placement.rebalance)
      offer(true, "placement.rebalance.interval_steps", 4.0 * placement.rebalance->interval_steps);
    if (const auto& cold = deployment_.cold_start) {
      all_.push_back(
          {fmt::format("deployment.cold_start.lead_s={}",
                       std::ceil(result_.counters.cold_load_s + cold->router_warmup_ms / 1e3)),
           "deployment.cold_start.warm_when_idle=true"});
    }
    const double timeout_s = scenario_.faults.heartbeat_timeout_s.value_or(0);
    offer(timeout_s > 0 && !result_.incidents.empty(), "faults.heartbeat_timeout_s", timeout_s / 4);
  }

  void offer_layout(const Pool& pool, std::optional<int> prefill_replicas = {}) {
    Scenario changed = scenario_;
    changed.deployment.pool = pool;
    Settings settings;
    for (const auto& [key, value] : {std::pair{"replicas", pool.replicas},
                                     {"tp", pool.tp},
                                     {"dp", pool.dp},
                                     {"ep", pool.ep},
                                     {"pp", pool.pp}}) {
      settings.push_back(fmt::format("deployment.{}={}", key, value));
    }
    if (prefill_replicas && changed.deployment.prefill) {
      changed.deployment.prefill->replicas = *prefill_replicas;
      settings.push_back(fmt::format("deployment.prefill.replicas={}", *prefill_replicas));
    }
    const int nodes = site_replicas(changed).parts[0].nodes;
    if (nodes > scenario_.cluster.nodes) settings.push_back(fmt::format("cluster.nodes={}", nodes));
    all_.push_back(std::move(settings));
  }

  void for_more_gpus() {
    constexpr double kHeadroom = 1.2;
    constexpr double kMostGrowth = 16;
    const SteadyState& steady = result_.lasting();
    const double shortfall = steady.offered_requests_per_s.value_or(0) /
                             std::max(1e-9, steady.sustained_requests_per_s.value_or(INFINITY));
    const double growth =
        result_.overloaded ? std::clamp(kHeadroom * shortfall, kHeadroom, kMostGrowth) : 2;
    const auto grown = [&](int replicas) { return static_cast<int>(std::ceil(growth * replicas)); };
    Pool more = pool_;
    more.replicas = grown(pool_.replicas);
    if (shows({"overload", "slow first", "slow replies", "P99"})) offer_layout(more);
    if (const auto& prefill = deployment_.prefill) {
      offer_layout(pool_, grown(prefill->replicas));
      // One replica's worth of GPUs, from each pool to the other.
      Pool moved = pool_;
      moved.replicas += std::max(1, prefill->replica_gpus() / pool_.replica_gpus());
      if (prefill->replicas > 1) offer_layout(moved, prefill->replicas - 1);
      moved.replicas = pool_.replicas - 1;
      if (moved.replicas > 0)
        offer_layout(
            moved, prefill->replicas + std::max(1, pool_.replica_gpus() / prefill->replica_gpus()));
    }
    Pool wider = pool_;
    wider.tp *= 2;
    if (pool_.ep > 1) wider.ep *= 2;
    if (pool_.replicas % 2 == 0) wider.replicas /= 2;
    if (wider.tp <= scenario_.cluster.node.gpus &&
        shows({"overload", "slow first", "slow replies"}))
      offer_layout(wider);
  }

  void for_drops() {
    if (result_.counters.lost_to_faults > 0) {
      offer(!scenario_.faults.heartbeat_timeout_s, "faults.heartbeat_timeout_s", 1);
      if (scenario_.placement.redundant_experts == 0 && pool_.ep > 1)
        all_.push_back(
            {"placement.policy=balanced", fmt::format("placement.redundant_experts={}", pool_.ep)});
    }
    const std::optional<Capacity>& capacity = scenario_.capacity;
    if (!capacity) return;
    if (capacity->attempts < kEveryExpert)
      all_.push_back({"capacity.overflow=reroute", "capacity.attempts=all"});
    if (capacity->fixed) return offer(true, "capacity.fixed", 4 * *capacity->fixed);
    offer(true, "capacity.factor", std::max(1.0, 2 * capacity->factor));
    offer(true, "capacity.minimum", std::max(4, 2 * capacity->minimum));
  }

  const Result& result_;
  const Scenario& scenario_;
  const Deployment& deployment_;
  const Pool& pool_;
  std::vector<Settings> all_;
};

}  // namespace

std::vector<Settings> candidate_remedies(const Result& result) { return Candidates(result).list(); }

}  // namespace moesim::detail
