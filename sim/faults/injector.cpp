#include "sim/faults/injector.hpp"

#include <fmt/core.h>

#include <array>
#include <numeric>
#include <utility>

namespace moesim {
namespace {

std::string target_text(const Fault& fault) {
  if (fault.strikes_expert()) return fmt::format("expert {}", fault.expert.value_or(0));
  if (fault.kind == FaultKind::kNode) return fmt::format("node {}", fault.node.value_or(0));
  return fmt::format("GPU {}", fault.gpu.value_or(0));
}

// The owner of the flows that reload a replica's weights.
int reload_of(int replica) { return replica + 1; }

}  // namespace

FaultInjector::FaultInjector(World& world, RequestRouter& request_router)
    : world_(&world),
      request_router_(&request_router),
      fleet_(&request_router.fleet()),
      health_(fleet_->replicas().size()) {
  const Scenario& scenario = world.scenario;
  if (scenario.deployment.cold_start) start_cold(*scenario.deployment.cold_start);
  std::uint64_t index = 0;
  for (const Fault& fault : scenario.faults.events) {
    schedule(fault, Seed(scenario.seed).stream("faults", index++), Seconds{fault.at_s});
  }
}

// Requests queue at the replicas meanwhile.
void FaultInjector::start_cold(const ColdStart& cold) {
  std::vector<int> all(health_.size());
  std::iota(all.begin(), all.end(), 0);
  const Seconds load = fleet_->load_time(all);
  const Seconds wait = load - Seconds{cold.lead_s};
  world_->recorder.loaded_weights(load);
  for (const int index : all) {
    Replica& replica = fleet_->replicas()[index];
    if (wait <= Seconds{}) {
      replica.start(to_clock(-wait));
      continue;
    }
    replica.halt();
    world_->events.after(wait, [this, index, &replica] {
      if (health_[index].restarts == 0) replica.start();
    });
  }
}

void FaultInjector::schedule(const Fault& fault, Rng rng, Seconds after) {
  if (fault.mean_interval_s) after += Seconds{*fault.mean_interval_s * rng.exponential()};
  if (world_->events.now() + after > EventQueue::kEndOfTime / 2) return;
  world_->events.after(after, [this, &fault, rng]() mutable {
    const Fault target = aimed(fault, rng);
    strike(target, fault, rng);
  });
}

// A fault that names no target takes one at random.
Fault FaultInjector::aimed(Fault fault, Rng& rng) const {
  const auto pick = [&](int count) { return static_cast<int>(rng.below(count)); };
  if (fault.strikes_expert()) {
    fault.expert = fault.expert.value_or(pick(world_->model.experts.count));
    return fault;
  }
  const Replica& replica = fleet_->replicas()[fault.replica.value_or(pick(std::ssize(health_)))];
  fault.gpu = fault.gpu.value_or(replica.first_gpu() + pick(replica.pool().replica_gpus()));
  fault.node = fault.node.value_or(world_->network.topology().node_of(*fault.gpu));
  return fault;
}

// A recurring fault counts its next interval from when this one is over, its reload included.
void FaultInjector::strike(const Fault& fault, const Fault& rule, Rng rng) {
  world_->recorder.incident({in_seconds(world_->events.now()),
                             std::string(name_of(kFaultKinds, fault.kind)), target_text(fault),
                             fault.duration_s, fault.slowdown});
  Seconds lasts{fault.duration_s.value_or(0)};
  if (fault.strikes_expert()) {
    strike_expert(fault);
  } else {
    lasts += strike_hardware(fault);
  }
  if (rule.mean_interval_s) schedule(rule, rng, lasts);
}

void FaultInjector::strike_expert(const Fault& fault) {
  const auto change = [this, fault](ExpertTrouble trouble) {
    for (int index = 0; index < std::ssize(health_); ++index) {
      if (fault.replica.value_or(index) != index) continue;
      int first = 0;
      for (const auto& stage : fleet_->replicas()[index].model().stages()) {
        for (int layer = 0; layer < stage->router().layers(); ++layer) {
          const bool struck = fault.layer.value_or(first + layer) == first + layer;
          if (struck && fault.expert < stage->router().experts())
            stage->trouble(layer, fault.expert.value_or(0), trouble);
        }
        first += stage->router().layers();
      }
    }
  };
  const std::optional<double>& timeout = world_->scenario.faults.heartbeat_timeout_s;
  const int unloaded = fault.kind == FaultKind::kExpertLoad ? 1 : 0;
  const int stopped = 1 - unloaded;
  const bool noticed =
      stopped > 0 && timeout && (!fault.duration_s || *timeout < *fault.duration_s);
  change({unloaded, stopped, 0});
  if (noticed) world_->events.after(Seconds{*timeout}, [change] { change({0, 0, 1}); });
  if (!fault.duration_s) return;
  world_->events.after(Seconds{*fault.duration_s}, [=] {
    change({-unloaded, -stopped, noticed ? -1 : 0});
  });
}

// Returns about how long its replicas will take to reload, once it is repaired.
Seconds FaultInjector::strike_hardware(const Fault& fault) {
  const std::vector<int> replicas = replicas_hit(fault);
  if (fault.slowdown) {
    const double factor = *fault.slowdown;
    slow(fault, replicas, factor);
    if (fault.duration_s) {
      world_->events.after(Seconds{*fault.duration_s},
                           [=, this] { slow(fault, replicas, 1 / factor); });
    }
    return {};
  }
  for (const int replica : replicas) take_down(replica);
  if (!fault.duration_s && fault.kind != FaultKind::kOutOfMemory) return {};
  world_->events.after(Seconds{fault.duration_s.value_or(0)}, [=, this] {
    for (const int replica : replicas) repair(replica);
  });
  return world_->network.estimate(fleet_->weight_loads(replicas));
}

// A link matters only to a replica that uses it.
std::vector<int> FaultInjector::replicas_hit(const Fault& fault) const {
  const Topology& topology = world_->network.topology();
  const GpuId gpu = fault.gpu.value_or(0);
  std::vector<int> hit;
  for (int index = 0; index < std::ssize(health_); ++index) {
    const GpuId first = fleet_->replicas()[index].first_gpu();
    const GpuId last = first + fleet_->replicas()[index].pool().replica_gpus() - 1;
    bool uses = first <= gpu && gpu <= last;
    if (fault.kind == FaultKind::kNode) {
      uses = topology.node_of(first) <= fault.node && fault.node <= topology.node_of(last);
    } else if (fault.kind == FaultKind::kNic) {
      const bool transfers_kv = detail::hands_on_kv(world_->scenario.deployment) && !fault.slowdown;
      uses = uses && (crosses_network(topology.tier(first, last)) || transfers_kv);
    } else if (fault.kind == FaultKind::kNvlink) {
      uses = uses && first < last;
    }
    if (uses) hit.push_back(index);
  }
  return hit;
}

// Ranks move in lockstep, so one slow GPU or NVLink sets the pace of its whole replica. A slow NIC
// delays only what crosses it, in every replica that shares it.
void FaultInjector::slow(const Fault& fault, const std::vector<int>& replicas, double factor) {
  const bool nic = fault.kind == FaultKind::kNic;
  const bool link = nic || fault.kind == FaultKind::kNvlink;
  for (const int replica : replicas) {
    Slowdown& slowdown = fleet_->replicas()[replica].slowdown();
    if (!nic) (link ? slowdown.links : slowdown.compute) *= factor;
  }
  if (!link) return;
  const Topology& topology = world_->network.topology();
  for (const LinkId id :
       topology.descent(nic ? Tier::kLeaf : Tier::kNvlink, fault.gpu.value_or(0))) {
    if (topology.links()[id].kind != (nic ? LinkKind::kNic : LinkKind::kNvlink)) continue;
    world_->network.slow(id, factor);
    world_->network.slow(opposite(id), factor);
  }
  for (Replica& replica : fleet_->replicas()) replica.look_at_nics();
}

// Until a heartbeat is missed, the load balancer goes on sending requests to it.
void FaultInjector::take_down(int replica) {
  Health& health = health_[replica];
  ++health.outages;
  fleet_->replicas()[replica].halt();
  world_->network.cancel(reload_of(replica));
  const Seconds timeout{world_->scenario.faults.heartbeat_timeout_s.value_or(0)};
  ++health.restarts;
  world_->events.after(timeout, [this, replica, life = health.lives] {
    if (health_[replica].lives == life) abandon(replica);
  });
}

void FaultInjector::abandon(int replica) {
  if (!std::exchange(health_[replica].abandoned, true)) request_router_->abandon(replica);
}

// The weights come as flows, which share the SSDs with every other reload from them.
void FaultInjector::repair(int replica) {
  if (--health_[replica].outages > 0) return;
  const auto loaded = [this, replica, restarts = health_[replica].restarts] {
    Health& health = health_[replica];
    if (health.restarts != restarts) return;
    abandon(replica);  // what it held is gone, whether or not anyone has noticed
    health.abandoned = false;
    ++health.lives;
    fleet_->replicas()[replica].start();
    request_router_->readmit(replica);
  };
  world_->network.send(fleet_->weight_loads(std::array{replica}), loaded, reload_of(replica));
}

}  // namespace moesim
