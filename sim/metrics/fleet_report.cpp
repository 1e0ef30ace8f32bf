#include "sim/metrics/fleet_report.hpp"

#include <algorithm>
#include <numeric>

#include "sim/evidence/evidence.hpp"
#include "sim/metrics/link_report.hpp"
#include "sim/metrics/power.hpp"
#include "sim/metrics/tier_report.hpp"
#include "sim/scenario/launch_rules.hpp"

namespace moesim {
namespace {

// From the usual reading of a load CV, and below 1% of an even share an expert counts as idle.
constexpr double kStableCv = 0.3;
constexpr double kOverloadedCv = 0.5;
constexpr double kIdleShare = 0.01;

double sum_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

void add_to(std::vector<double>& sums, const std::vector<double>& values) {
  sums.resize(values.size());
  std::transform(values.begin(), values.end(), sums.begin(), sums.begin(), std::plus{});
}

std::vector<double> relative_rank_load(const Replica& replica) {
  std::vector<double> ranks;
  for (const auto& stage : replica.model().stages()) {
    add_to(ranks, stage->load_recorder().rank_load_of(replica.index()));
  }
  const double average = mean(ranks);
  for (double& rank : ranks) rank = average > 0 ? rank / average : 0;
  return ranks;
}

// What flows carried over the links of that kind next to the replica's GPUs, for each GPU.
Bytes flow_bytes(const Network& network, const Replica& replica, Tier tier, LinkKind kind) {
  const Topology& topology = network.topology();
  const int gpus = replica.pool().replica_gpus();
  Bytes sent;
  for (GpuId gpu = replica.first_gpu(); gpu < replica.first_gpu() + gpus; ++gpu) {
    for (const LinkId link : topology.descent(tier, gpu)) {
      if (topology.links()[link].kind == kind) sent += network.carried(opposite(link)) / gpus;
    }
  }
  return sent;
}

ReplicaResult report_replica(const World& world, const Replica& replica, Result& result) {
  const Pool& pool = replica.pool();
  const ReplicaUse& use = replica.use();
  const Cluster cluster = world.scenario.measured_cluster(pool);
  const Node& node = cluster.node;
  const MemoryPlan& plan = replica.memory_plan();
  const double seconds = std::max(result.duration_s, 1e-9);
  const auto pools = detail::pools_of(world.scenario.deployment);
  ReplicaResult report{
      std::string(std::ranges::find(pools, &pool, &detail::ListedPool<const Pool>::pool)->name),
      replica.first_gpu(), pool.replica_gpus(), use.steps,
      std::min(1.0, in_seconds(use.busy) / seconds)};
  report.nvlink_gb_per_s = in_gb(use.sent.nvlink + flow_bytes(world.network, replica, Tier::kNvlink,
                                                              LinkKind::kNvlink)) /
                           seconds;
  report.network_gb_per_s =
      in_gb(use.sent.network + flow_bytes(world.network, replica, Tier::kLeaf, LinkKind::kNic)) /
      seconds;
  report.pcie_gb_per_s = in_gb(use.sent.pcie) / seconds;
  report.pcie_share = report.pcie_gb_per_s / node.pcie_gb_per_s;
  report.nvlink_share = report.nvlink_gb_per_s / node.nvlink_gb_per_s;
  report.network_share = gb_per_s(report.network_gb_per_s) /
                         (cluster.fabric.bandwidth() * node.nic_count() / node.gpus);
  report.power_share = report.busy_share * detail::power_in_steps(use.terms.steps, node.gpu);
  report.rank_load = relative_rank_load(replica);

  Bytes kv;
  for (const KvMemory& memory : replica.memories()) {
    kv = std::max(kv, memory.peak());
    ensure(memory.empty() || result.requests.unfinished > 0, "KV blocks leaked");
  }
  report.kv_peak_share = kv / plan.kv;
  if (in_gb(plan.fixed() + kv) > result.memory.peak_gb_per_gpu) {
    result.memory = {
        in_gb(plan.fixed() + kv), in_gb(plan.total),
        in_gb(plan.weights),      in_gb(plan.activations),
        in_gb(plan.buffers),      in_gb(kv),
        in_gb(plan.kv),           detail::kv_capacity_tokens({world.scenario, pool}, plan)};
  }
  for (const Scheduler& scheduler : replica.schedulers())
    result.requests.preemptions += scheduler.preemptions();
  result.counters.fill_tokens += use.fill_tokens;
  return report;
}

void report_loads(const Fleet& fleet, Result& result) {
  ExpertLoad& load = result.detail.expert_load;
  double weighted_imbalance = 0;
  double all = 0;
  load.resize(result.scenario.model.moe_layers());
  for (const auto& model : fleet.models()) {
    auto sums = load.begin();
    for (const auto& stage : model->stages()) {
      for (const auto& experts : stage->load_recorder().expert_load()) add_to(*sums++, experts);
      for (const auto& ranks : stage->load_recorder().rank_load()) {
        weighted_imbalance += std::ranges::max(ranks) * static_cast<double>(ranks.size());
        all += sum_of(ranks);
      }
      result.counters.expert_loads += stage->weight_loads();
      result.counters.rebalances += stage->rebalances();
      result.counters.rebalanced_gb += in_gb(stage->weights_moved());
    }
  }
  RoutingResult& routing = result.routing;
  routing.gpu_imbalance = all > 0 ? weighted_imbalance / all : 0;
  for (const std::vector<double>& layer : load) {
    routing.load_cv += coefficient_of_variation(layer) / static_cast<double>(load.size());
    const double idle = kIdleShare * mean(layer);
    routing.idle_experts +=
        std::count_if(layer.begin(), layer.end(), [&](double rows) { return rows < idle; });
  }
}

void report_health(const World& world, const ExpertStages& stages, RoutingResult& routing) {
  const HealthWeights& weights = world.scenario.routing.health_weights;
  int all = 0;
  for (const auto& stage : stages) {
    all += stage->router().experts() * stage->router().layers();
    if (!world.observer.wants_health()) continue;
    routing.health.add(
        stage->load_recorder().health(stage->router(), world.scenario.routing.temperature),
        1.0 / static_cast<double>(stages.size()));
  }
  routing.health_loss = weights.balance * routing.health.balance_hard +
                        weights.z * routing.health.z_loss +
                        weights.entropy * routing.health.entropy;
  routing.health_verdict = routing.load_cv < kStableCv ? "stable" : "uneven";
  if (routing.load_cv > kOverloadedCv) routing.health_verdict = "overloaded";
  if (2 * routing.idle_experts >= all) routing.health_verdict = "collapsed";
}

void report_terms(const World& world, const Fleet& fleet, Result& result) {
  EvidenceResult& evidence = result.evidence;
  double steps_s = 0;
  double unadjusted_s = 0;
  double physics_s = 0;
  for (const auto& each : detail::pools_of(world.scenario.deployment)) {
    detail::TermTotals& sums = result.detail.terms.emplace_back();
    const StepModel* model = nullptr;
    for (const Replica& replica : fleet.replicas()) {
      if (&replica.pool() != each.pool) continue;
      if (model == nullptr) model = &replica.model();
      detail::add_terms(sums.steps, replica.use().terms.steps, 1);
      detail::add_terms(sums.decoding, replica.use().terms.decoding, 1);
      detail::add_terms(sums.mixed, replica.use().terms.mixed, 1);
      detail::add_terms(sums.waiting, replica.use().terms.waiting, 1);
    }
    const detail::TermValues factors = detail::term_factors(world.scenario, *each.pool);
    if (result.detail.terms.size() == 1) evidence.factors = factors;
    const bool explains = model != nullptr && world.observer.wants_health();
    const double corrections = explains ? model->corrections_factor() : 1;
    for (std::size_t i = 0; i < sums.steps.size(); ++i) {
      steps_s += sums.steps[i];
      unadjusted_s += sums.steps[i] / factors[i];
      physics_s += sums.steps[i] / factors[i] / corrections;
    }
  }
  const double ms = 1e3 / std::max<double>(1, result.steps);
  evidence.serving_ms = (steps_s - unadjusted_s) * ms;
  evidence.corrections_ms = (unadjusted_s - physics_s) * ms;
  evidence.physics_ms =
      in_ms(result.step_time.total()) - evidence.serving_ms - evidence.corrections_ms;
}

void report_controls(const World& world, const RequestRouter& request_router, Counters& counters) {
  counters.packs = request_router.coalescer().packs();
  counters.window_groups = request_router.coalescer().window_groups();
  const RoutingControls* controls = world.routing_controls;
  if (controls == nullptr) return;
  counters.pinned_requests = controls->pinned();
  counters.heated_requests = controls->heated();
  counters.route_cache_hit_rate = controls->cache_hit_rate();
  if (const auto& cache = controls->cache()) counters.route_cache_clears = cache->clears();
}

void report_cost(const World& world, const Siting& siting, Result& result) {
  for (const Cluster& part : siting.parts) check_prices(world.scenario.cost, part, result.warnings);
  double gpus = 0;
  for (const ReplicaResult& replica : result.replicas) {
    gpus += replica.gpus;
    result.busy_share += replica.busy_share * replica.gpus;
  }
  result.busy_share /= gpus;
  result.cost = cost_at(world, siting, result, result.busy_share, result.throughput);
}

}  // namespace

Cost cost_at(const World& world, const Siting& siting, const Result& result, double busy_share,
             const Throughput& throughput) {
  return cost_at(world, siting, result, busy_share, throughput, 1);
}

Cost cost_at(const World& world, const Siting& siting, const Result& result, double busy_share,
             const Throughput& throughput, double hourly_share) {
  std::vector<HardwareUse> used;
  used.reserve(siting.parts.size());
  for (const Cluster& part : siting.parts)
    used.push_back({.cluster = part, .hourly_share = hourly_share});
  for (const ReplicaResult& replica : result.replicas) {
    auto part = used.begin();
    for (int gpu = replica.first_gpu; gpu >= part->cluster.gpus(); ++part)
      gpu -= part->cluster.gpus();
    HardwareUse& use = *part;
    use.gpus += replica.gpus;
    use.busy_share += replica.power_share * replica.gpus;
  }
  const double scale = result.busy_share > 0 ? busy_share / result.busy_share : 0;
  for (HardwareUse& use : used) use.busy_share *= scale / use.gpus;
  return estimate_cost(world.scenario.cost, used, weight_bytes(world.model),
                       throughput.output_tokens_per_s);
}

void report_fleet(const World& world, RequestRouter& request_router, const Siting& siting,
                  Result& result) {
  const Fleet& fleet = request_router.fleet();
  for (const Replica& replica : fleet.replicas())
    result.replicas.push_back(report_replica(world, replica, result));
  for (const auto& model : fleet.models()) model->check_sizes(result.warnings);
  if (!world.stacks.empty()) {
    report_loads(fleet, result);
    report_health(world, fleet.models().front()->stages(), result.routing);
  }
  report_controls(world, request_router, result.counters);
  report_terms(world, fleet, result);
  detail::report_kv_tiers(world, fleet, result);
  result.links = detail::busiest_links(world.network, fleet, Seconds{result.duration_s});
  report_cost(world, siting, result);
}

}  // namespace moesim
