#include "sim/scaling/autoscaler.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace moesim::detail {
namespace {

// Kubernetes' default: a signal this close to its target changes nothing.
constexpr double kScalingTolerance = 0.1;
constexpr Seconds kDrainPoll{1};  // assumed

std::vector<int> nodes_under(const Topology& topology, const Replica& replica) {
  std::vector<int> nodes;
  for (int i = 0; i < replica.pool().replica_gpus(); ++i) {
    const int node = topology.node_of(replica.first_gpu() + i);
    if (nodes.empty() || nodes.back() != node) nodes.push_back(node);
  }
  return nodes;
}

NodeLedger open_ledger(const World& world, const Fleet& fleet) {
  const Topology& topology = world.network.topology();
  std::vector<int> gpus(topology.node_of(topology.gpus() - 1) + 1);
  std::vector<int> replicas(gpus.size());
  for (const Replica& replica : fleet.replicas()) {
    for (const int node : nodes_under(topology, replica)) ++replicas[node];
    for (int i = 0; i < replica.pool().replica_gpus(); ++i)
      ++gpus[topology.node_of(replica.first_gpu() + i)];
  }
  const CostSettings& cost = world.scenario.cost;
  int base_gpus = cost.rent_usd_per_gpu_hour ? 0 : topology.gpus();
  if (cost.mix) base_gpus = cost.mix->base_nodes() * world.scenario.cluster.node.gpus;
  return {std::move(gpus), std::move(replicas), base_gpus};
}

}  // namespace

Autoscaler::Autoscaler(World& world, RequestRouter& request_router)
    : world_(&world),
      request_router_(&request_router),
      fleet_(&request_router.fleet()),
      ledger_(open_ledger(world, *fleet_)),
      members_(fleet_->replicas().size()),
      node_ready_at_(world.network.topology().gpus()),
      serving_{{Duration{}, static_cast<int>(members_.size())}} {
  int first = 0;
  for (const auto& each : pools_of(world.scenario.deployment)) {
    const std::optional<Autoscaling>& settings = each.pool->autoscaling;
    if (settings) add_group(*settings, first, each.pool->replicas);
    first += each.pool->replicas;
  }
}

void Autoscaler::add_group(const Autoscaling& settings, int first, int most) {
  Group& group = groups_.emplace_back(Group{&settings, first, most, most});
  if (settings.follows != ScalingSignal::kSchedule) {
    group.wishes.push_back({Duration{}, most});
    return world_->events.after(Seconds{settings.interval_s},
                                [this, &group] { follow_signal(group); });
  }
  follow_schedule(group, 0, {});
  stops_ = 0;  // those were never up
}

void Autoscaler::follow_schedule(Group& group, std::size_t index, Seconds period_start) {
  const Autoscaling& settings = *group.settings;
  resize(group, settings.schedule[index].replicas);
  if (++index == settings.schedule.size()) {
    if (!settings.period_s) return;
    index = 0;
    period_start += Seconds{*settings.period_s};
  }
  world_->events.at(later({}, period_start + Seconds{settings.schedule[index].at_s}),
                    [=, this, &group] { follow_schedule(group, index, period_start); });
}

// Summed over the replicas.
double Autoscaler::signal_of(const Group& group) const {
  const ScalingSignal signal = group.settings->follows;
  double sum = 0;
  for (int index = group.first; index < group.first + group.most; ++index) {
    const Replica& replica = fleet_->replicas()[index];
    for (const Scheduler* rank : replica.ranks()) {
      if (signal == ScalingSignal::kRequests) sum += rank->requests();
      if (signal == ScalingSignal::kQueue) sum += rank->waiting();
      if (signal == ScalingSignal::kKvUse)
        sum += rank->memory().used_share() / std::ssize(replica.ranks());
    }
  }
  return sum;
}

// Kubernetes' rule: as many replicas as would bring the signal to its target. It grows at once, and
// shrinks only to the most that was wanted lately.
void Autoscaler::follow_signal(Group& group) {
  const Autoscaling& settings = *group.settings;
  const Duration now = world_->events.now();
  double needed = signal_of(group) / settings.target;
  if (std::abs(needed / group.wanted - 1) <= kScalingTolerance) needed = group.wanted;
  const auto wish =
      static_cast<int>(std::clamp<double>(std::ceil(needed), settings.min_replicas, group.most));
  std::deque<Wish>& wishes = group.wishes;
  while (!wishes.empty() && wishes.back().replicas <= wish) wishes.pop_back();
  wishes.push_back({now, wish});
  while (wishes.size() > 1 && now - wishes.front().at >= Seconds{settings.scale_down_after_s})
    wishes.pop_front();
  resize(group, wishes.front().replicas);
  world_->events.after(Seconds{settings.interval_s}, [this, &group] { follow_signal(group); });
}

// The last replica is the first to go, so that whole nodes come free.
void Autoscaler::resize(Group& group, int replicas) {
  while (group.wanted < replicas) start(group.first + group.wanted++, *group.settings);
  while (group.wanted > replicas) drain(group.first + --group.wanted);
}

EventQueue::Action Autoscaler::unless_changed(int replica, EventQueue::Action action) {
  return [this, replica, epoch = members_[replica].epoch, action = std::move(action)] {
    if (members_[replica].epoch == epoch) action();
  };
}

void Autoscaler::enter(int replica, State state) {
  Member& member = members_[replica];
  const int change = (state == State::kServing ? 1 : 0) - (member.state == State::kServing ? 1 : 0);
  member = {state, member.epoch + 1};
  if (change == 0) return;
  serving_.push_back({world_->events.now(), serving_.back().replicas + change});
  fleet_->put_in_service(replica, change > 0);
  if (change > 0) request_router_->place_parked();
}

// A node is paid for from when it is asked for.
void Autoscaler::start(int replica, const Autoscaling& settings) {
  if (members_[replica].state == State::kDraining) return enter(replica, State::kServing);
  enter(replica, State::kStarting);
  const Duration asked = world_->events.now();
  Duration ready = asked;
  for (const int node : nodes_under(world_->network.topology(), fleet_->replicas()[replica])) {
    if (ledger_.hold(node, asked))
      node_ready_at_[node] = later(asked, Seconds{settings.node_delay_s});
    ready = std::max(ready, node_ready_at_[node]);
  }
  const auto serve = unless_changed(replica, [this, replica, asked] {
    ++starts_;
    starting_ += world_->events.now() - asked;
    enter(replica, State::kServing);
  });
  const auto start_engine = [this, serve, &settings] {
    world_->events.after(Seconds{settings.start_up_s}, serve);
  };
  world_->events.at(ready, unless_changed(replica, [this, replica, start_engine] {
                      world_->network.send(fleet_->weight_loads(std::array{replica}), start_engine);
                    }));
}

void Autoscaler::drain(int replica) {
  const Replica& own = fleet_->replicas()[replica];
  const bool idle = std::ranges::all_of(own.ranks(), [](const Scheduler* rank) {
    return rank->requests() == 0 && rank->memory().empty();
  });
  if (idle) return stop(replica);
  enter(replica, State::kDraining);
  world_->events.after(kDrainPoll, unless_changed(replica, [this, replica] { drain(replica); }));
}

void Autoscaler::stop(int replica) {
  if (members_[replica].state != State::kStarting) ++stops_;
  enter(replica, State::kOff);
  Replica& own = fleet_->replicas()[replica];
  bool node_gone = false;
  for (const int node : nodes_under(world_->network.topology(), own)) {
    if (!ledger_.release(node, world_->events.now())) continue;
    node_gone = true;
    node_ready_at_[node] = {};
  }
  for (KvMemory& memory : own.memories()) {
    memory.forget_cached();
    if (node_gone && memory.tiers() != nullptr) memory.tiers()->forget_local(true);
  }
}

void Autoscaler::report(Result& result) const {
  if (groups_.empty()) return;
  const auto mean_between = [&](double from_s, double to_s) {
    double sum = 0;
    for (auto each = serving_.begin(); each != serving_.end(); ++each) {
      const double end_s =
          each + 1 == serving_.end() ? to_s : std::min(to_s, in_seconds(each[1].at));
      sum += each->replicas * std::max(0.0, end_s - std::max(from_s, in_seconds(each->at)));
    }
    return sum / std::max(to_s - from_s, 1e-9);
  };
  Series& series = result.series;
  for (std::size_t i = 0; i < series.running.size(); ++i) {
    const double from_s = series.interval_s * static_cast<double>(i);
    series.replicas.push_back(mean_between(from_s, from_s + series.interval_s));
  }
  result.autoscaling = {starts_, stops_, mean_between(0, result.duration_s),
                        in_seconds(starting_) / std::max<double>(1, starts_),
                        ledger_.hourly_gpus() *
                            ledger_.hourly_share({}, Seconds{result.duration_s}) *
                            result.duration_s / 3600};
}

void hold_schedules_at_peak(Deployment& deployment) {
  for (const auto& each : pools_of(deployment)) {
    std::optional<Autoscaling>& scaling = each.pool->autoscaling;
    if (!scaling || scaling->schedule.empty()) continue;
    scaling->schedule = {
        {0, std::ranges::max(scaling->schedule, {}, &ScheduledSize::replicas).replicas}};
  }
}

}  // namespace moesim::detail
