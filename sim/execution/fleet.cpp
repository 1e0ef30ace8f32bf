#include "sim/execution/fleet.hpp"

#include <algorithm>
#include <map>

#include "sim/execution/routed_step.hpp"

namespace moesim {
namespace {

Role main_role(const Deployment& deployment) {
  if (deployment.prefill) return Role::kDecode;
  if (deployment.phase == Phase::kPrefill) return Role::kPrefillAlone;
  return deployment.phase == Phase::kDecode ? Role::kDecodeAlone : Role::kWhole;
}

bool experts_change(const Scenario& scenario) {
  const std::vector<Fault>& faults = scenario.faults.events;
  return scenario.placement.rebalance || scenario.placement.residency ||
         std::any_of(faults.begin(), faults.end(),
                     [](const Fault& fault) { return fault.strikes_expert(); });
}

}  // namespace

Fleet::Fleet(World& world, const Siting& siting, SchedulerListener& listener)
    : world_(&world),
      main_firsts_(siting.main),
      prefill_firsts_(siting.prefill),
      main_{
          {world.scenario.deployment.load_balancer, Seed(world.scenario.seed).stream("balancer")}},
      prefill_{{world.scenario.deployment.load_balancer,
                Seed(world.scenario.seed).stream("balancer", 1)}} {
  const Deployment& deployment = world.scenario.deployment;
  add_pool(deployment.pool, main_role(deployment), siting.main, listener);
  if (deployment.prefill) add_pool(*deployment.prefill, Role::kPrefill, siting.prefill, listener);
  listed_.assign(replicas_.size(), true);
  relist();
}

void Fleet::add_pool(const Pool& pool, Role role, const std::vector<GpuId>& firsts,
                     SchedulerListener& listener) {
  const Topology& topology = world_->network.topology();
  std::map<std::vector<Tier>, std::shared_ptr<StepModel>> by_wiring;
  for (const GpuId first : firsts) {
    std::vector<Tier> wiring;
    for (int i = 1; i < pool.replica_gpus(); ++i) wiring.push_back(topology.tier(first, first + i));
    std::shared_ptr<StepModel>& model = by_wiring[wiring];
    if (!model || experts_change(world_->scenario))
      model = models_.emplace_back(make_model(pool, first));
    replicas_.emplace_back(*world_, pool, role, static_cast<int>(replicas_.size()), first, model,
                           listener);
  }
}

std::shared_ptr<StepModel> Fleet::make_model(const Pool& pool, GpuId first) {
  StageSite site{&world_->scenario,           &world_->model, &pool, &profile_of(pool),
                 &world_->network.topology(), first};
  const bool main = &pool == &world_->scenario.deployment.pool;
  for (const GpuId replica : main ? main_firsts_ : prefill_firsts_) {
    for (int stage = 0; stage < pool.pp; ++stage)
      site.neighbours.push_back(replica + stage * pool.stage_gpus());
  }
  std::erase(site.neighbours, first);
  return detail::make_step_model(site, world_->stacks, world_->network,
                                 world_->recorder.experts_per_token(), world_->warnings);
}

bool Fleet::could_ever_run(const Request& request) const {
  return replicas_.front().schedulers().front().could_ever_run(request) &&
         (prefill_firsts_.empty() || replicas_.back().schedulers().front().could_ever_run(request));
}

std::optional<RankId> Fleet::choose(const Sequence& sequence, bool prefilled) {
  Front& front = prefilled || prefill_firsts_.empty() ? main_ : prefill_;
  if (front.ranks.empty() || main_.ranks.empty()) return {};
  return front.seats[front.balancer.choose(front.ranks, sequence)];
}

void Fleet::list(int replica, bool listed) {
  listed_[replica] = listed;
  relist();
}

// Rank by rank across the replicas, so that a tie spreads requests over them.
void Fleet::relist() {
  const int main = static_cast<int>(main_firsts_.size());
  const auto fill = [&](Front& front, int begin, int end) {
    front.ranks.clear();
    front.seats.clear();
    for (int rank = 0; begin < end && rank < std::ssize(replicas_[begin].schedulers()); ++rank) {
      for (int replica = begin; replica < end; ++replica) {
        if (listed_[replica])
          front.ranks.push_back(&scheduler(front.seats.emplace_back(RankId{replica, rank})));
      }
    }
  };
  fill(main_, 0, main);
  fill(prefill_, main, static_cast<int>(replicas_.size()));
}

Seconds Fleet::load_time(std::span<const int> replicas) {
  const Topology& topology = world_->network.topology();
  const Storage storage = world_->scenario.deployment.cold_start.value_or(ColdStart{}).weights_from;
  std::vector<Transfer> transfers;
  for (const int index : replicas) {
    const Replica& replica = replicas_[index];
    for (int i = 0; i < replica.pool().replica_gpus(); ++i) {
      const GpuId gpu = replica.first_gpu() + i;
      transfers.push_back(
          {storage == Storage::kSsd ? topology.path_from_ssd(gpu) : topology.path_from_host(gpu),
           replica.memory_plan().weights});
    }
  }
  return world_->network.wait_for(transfers);
}

}  // namespace moesim
