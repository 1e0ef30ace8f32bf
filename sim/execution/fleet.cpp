#include "sim/execution/fleet.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "sim/execution/routed_step.hpp"
#include "sim/offload/tier_builder.hpp"

namespace moesim {
namespace {

bool experts_change(const Scenario& scenario) {
  const std::vector<Fault>& faults = scenario.faults.events;
  return scenario.placement.rebalance || scenario.placement.residency ||
         std::any_of(faults.begin(), faults.end(),
                     [](const Fault& fault) { return fault.strikes_expert(); });
}

}  // namespace

Fleet::Fleet(World& world, const Siting& siting, SchedulerListener& listener) : world_(&world) {
  for (const auto& each : detail::pools_of(world.scenario.deployment)) {
    const Rng rng = Seed(world.scenario.seed).stream("balancer", pools_.size());
    pools_.push_back({each, static_cast<int>(replicas_.size()),
                      world.policies.balancing
                          ? LoadBalancer(world.policies.balancing(), rng)
                          : LoadBalancer(world.scenario.deployment.load_balancer, rng)});
    add_replicas(*each.pool, each.role, siting.of(each.role), listener);
  }
  listed_.assign(replicas_.size(), true);
  in_service_ = listed_;
  if (world.scenario.deployment.offloads_kv()) add_tiers();
  const BalancerSettings settings = world.scenario.deployment.balancer.value_or(BalancerSettings{});
  for (PoolFleet& pool : pools_) pool.balancer.tune(settings);
  for (std::optional<LoadBalancer>& own : dp_balancers_) {
    if (own) own->tune(settings);
  }
  if (settings.cache_refresh_s > 0) report_caches(Seconds{settings.cache_refresh_s});
}

void Fleet::add_tiers() {
  detail::TierBuilder builder(world_->scenario, world_->model, world_->network);
  for (Replica& replica : replicas_) {
    for (int rank = 0; rank < replica.pool().dp; ++rank) {
      replica.memories()[rank].offload_to(builder.build(replica.pool(), replica.memory_plan(),
                                                        replica.index(), replica.gpus_of(rank)));
    }
  }
}

void Fleet::report_caches(Seconds interval) {
  for (Replica& replica : replicas_) {
    for (KvMemory& memory : replica.memories()) memory.report_cache();
  }
  world_->events.after(interval, [this, interval] { report_caches(interval); });
}

void Fleet::add_replicas(const Pool& pool, Role role, const std::vector<GpuId>& firsts,
                         SchedulerListener& listener) {
  const Topology& topology = world_->network.topology();
  std::map<std::vector<Tier>, std::shared_ptr<StepModel>> by_wiring;
  for (const GpuId first : firsts) {
    std::vector<Tier> wiring;
    for (int i = 1; i < pool.replica_gpus(); ++i) wiring.push_back(topology.tier(first, first + i));
    std::shared_ptr<StepModel>& model = by_wiring[wiring];
    if (!model || experts_change(world_->scenario))
      model = models_.emplace_back(make_model(pool, firsts, first));
    replicas_.emplace_back(*world_, pool, role, static_cast<int>(replicas_.size()), first, model,
                           listener);
    const std::optional<Balancer> own = world_->scenario.deployment.dp_balancer;
    std::optional<LoadBalancer>& balancer = dp_balancers_.emplace_back();
    if (own && pool.dp > 1 && !world_->policies.balancing)
      balancer.emplace(*own, Seed(world_->scenario.seed).stream("dp balancer", replicas_.size()));
  }
}

std::shared_ptr<StepModel> Fleet::make_model(const Pool& pool, const std::vector<GpuId>& firsts,
                                             GpuId first) {
  StageSite site{&world_->scenario,           &world_->model, &pool, &profile_of(pool),
                 &world_->network.topology(), first};
  for (const GpuId replica : firsts) {
    for (int stage = 0; stage < pool.pp; ++stage)
      site.neighbours.push_back(replica + stage * pool.stage_gpus());
  }
  std::erase(site.neighbours, first);
  return detail::make_step_model(site, world_->stacks, world_->network,
                                 world_->recorder.experts_per_token(), world_->warnings);
}

bool Fleet::could_ever_run(const Request& request) const {
  return std::ranges::all_of(pools_, [&](const PoolFleet& pool) {
    return replicas_[pool.first_replica].schedulers().front().could_ever_run(request);
  });
}

std::optional<RankId> Fleet::choose(const Sequence& sequence, bool prefilled) {
  if (std::exchange(lists_are_stale_, false)) relist();
  PoolFleet* next = &pools_.front();
  for (PoolFleet& pool : pools_) {
    if (prefilled && pool.listed.role == Role::kPrefill) continue;
    if (pool.ranks.empty()) return {};
    if (pool.listed.takes_arrivals() != prefilled) next = &pool;
  }
  RankId chosen = next->rank_ids[next->balancer.choose(next->ranks, sequence)];
  if (std::optional<LoadBalancer>& own = dp_balancers_[chosen.replica])
    chosen.rank = static_cast<int>(own->choose(replicas_[chosen.replica].ranks(), sequence));
  return chosen;
}

void Fleet::list(int replica, bool listed) {
  listed_[replica] = listed;
  lists_are_stale_ = true;
}

void Fleet::put_in_service(int replica, bool in_service) {
  in_service_[replica] = in_service;
  lists_are_stale_ = true;
}

// Rank by rank across the replicas, so that a tie spreads requests over them.
void Fleet::relist() {
  for (PoolFleet& pool : pools_) {
    pool.ranks.clear();
    pool.rank_ids.clear();
    const int end = pool.first_replica + pool.listed.pool->replicas;
    for (int rank = 0; rank < std::ssize(replicas_[pool.first_replica].schedulers()); ++rank) {
      for (int replica = pool.first_replica; replica < end; ++replica) {
        if (takes_requests(replica))
          pool.ranks.push_back(&scheduler(pool.rank_ids.emplace_back(RankId{replica, rank})));
      }
    }
    pool.balancer.follow(pool.ranks);
  }
}

Seconds Fleet::load_time(std::span<const int> replicas) {
  return world_->network.wait_for(weight_loads(replicas));
}

std::vector<Transfer> Fleet::weight_loads(std::span<const int> replicas) const {
  const Topology& topology = world_->network.topology();
  const Storage storage = world_->scenario.deployment.cold_start.value_or(ColdStart{}).weights_from;
  std::vector<Transfer> transfers;
  for (const int index : replicas) {
    const Replica& replica = replicas_[index];
    for (int i = 0; i < replica.pool().replica_gpus(); ++i) {
      const GpuId gpu = replica.first_gpu() + i;
      transfers.push_back(
          {storage == Storage::kSsd ? topology.path_from_ssd(gpu) : topology.path_from_host(gpu),
           replica.memory_plan().weights, Cargo::kWeights, index});
    }
  }
  return transfers;
}

}  // namespace moesim
