#include "planning/bottleneck.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "sim/metrics/slo_checks.hpp"

namespace moesim {
namespace {

constexpr double kNearlyFull = 0.97;
// Of max_batch_requests over all ranks. They fill unevenly, so some are full before all are.
constexpr double kFullBatchShare = 0.85;

std::string tightest_limit(const Result& result) {
  const SloCheck* tightest = nullptr;
  for (const SloCheck& check : result.slo.checks) {
    if (tightens_with_load(check) &&
        (tightest == nullptr || slo_pressure(check) > slo_pressure(*tightest)))
      tightest = &check;
  }
  return tightest != nullptr && !(tightest->met && result.overloaded) ? tightest->key
                                                                      : "overloaded";
}

Bottleneck largest_part(const Result& result, std::string limit) {
  const StepTime& time = result.request_time;
  const StepPart& part = largest_part_of(time);
  std::string resource(part.name);
  if (part.time == &StepTime::communication) {
    const Node& node = result.scenario.cluster.node;
    const int gpus = result.scenario.deployment.pool.stage_gpus();
    resource = gpus <= node.gpus_per_domain() ? "nvlink" : "pcie";
    if (gpus > node.gpus) resource = "fabric";
  }
  const double share = time.total() > Seconds{} ? time.*part.time / time.total() : 0;
  return {std::move(limit), resource, fmt::format("{:.0f}% of step time", 100 * share)};
}

bool batches_filled(const Result& result) {
  const Pool& pool = result.scenario.deployment.pool;
  const double batch_slots = 1.0 * pool.max_batch_requests * pool.dp * pool.replicas;
  return !result.series.running.empty() &&
         std::ranges::max(result.series.running) > kFullBatchShare * batch_slots;
}

}  // namespace

bool detail::decode_pool_is_full(const Result& result) {
  return batches_filled(result) ||
         std::ranges::any_of(result.replicas, [](const ReplicaResult& replica) {
           return replica.pool == "main" && replica.kv_peak_share > kNearlyFull;
         });
}

Bottleneck find_bottleneck(const Trial& trial) {
  const Result& result = trial.result;
  const Deployment& deployment = result.scenario.deployment;
  const std::string limit = tightest_limit(result);
  if (limit == "drop_rate")
    return {limit, "expert_capacity",
            fmt::format("{:.2g}% of assignments dropped", 100 * result.routing.drop_rate)};
  if (limit == "memory_gb_per_gpu")
    return {limit, "memory", fmt::format("{:.1f} GB of weights a GPU", result.memory.weights_gb)};
  if (result.requests.too_long > 0 &&
      (limit == "rejected_share" || result.requests.completed == 0)) {
    return {"rejected_share", "kv_memory",
            fmt::format("{} requests too long to fit", result.requests.too_long)};
  }

  // Queueing causes the other misses, and requests queue only when some resource is full.
  if (!limit.starts_with("tpot") && !limit.starts_with("itl")) {
    const double kv =
        std::ranges::max(result.replicas, {}, &ReplicaResult::kv_peak_share).kv_peak_share;
    if (kv > kNearlyFull)
      return {limit, "kv_memory",
              fmt::format("all {:.1f} GB a GPU in use", result.memory.kv_capacity_gb)};
    if (batches_filled(result)) {
      return {limit, "batch_limit",
              fmt::format("max_batch_requests {} reached", deployment.pool.max_batch_requests)};
    }
    if (deployment.prefill && !limit.starts_with("e2e")) {
      return {limit, "prefill_pool",
              fmt::format("{:.0f}% busy", 100 * result.replicas.back().busy_share)};
    }
  }
  return largest_part(result, limit);
}

void describe(Fields& fields, Bottleneck& bottleneck) {
  fields.text({"limit", "The key of the SLO that gives way first, or overloaded"},
              bottleneck.limit);
  fields.text({"resource", "What is full, or else takes most of a step"}, bottleneck.resource);
  fields.text({"evidence", "The figure that shows it"}, bottleneck.evidence);
}

}  // namespace moesim
