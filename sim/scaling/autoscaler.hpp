// Starts and drains replicas, as each pool's signal or schedule asks.
#pragma once

#include <deque>
#include <vector>

#include "sim/execution/request_router.hpp"
#include "sim/scaling/node_ledger.hpp"

namespace moesim::detail {

// A replica that is wanted gets its nodes, loads its weights, starts its engine and takes requests,
// with empty caches. One that is no longer wanted takes no more, and goes when its last has ended.
// The run begins with all replicas up, or with those that the schedule has at time 0.
class Autoscaler {
 public:
  Autoscaler(World& world, RequestRouter& request_router);
  Autoscaler(const Autoscaler&) = delete;
  Autoscaler& operator=(const Autoscaler&) = delete;
  ~Autoscaler() = default;

  const NodeLedger& ledger() const { return ledger_; }
  // After the recorder has.
  void report(Result& result) const;

 private:
  enum class State { kOff, kStarting, kServing, kDraining };
  struct Member {
    State state = State::kServing;
    int epoch = 0;  // raised on each change, so that the timers of an earlier state do nothing
  };
  struct Wish {
    Duration at;
    int replicas = 0;
  };
  struct Group {
    const Autoscaling* settings;
    int first = 0;  // replica
    int most = 0;
    int wanted = 0;           // its first so many replicas are starting or serving
    std::deque<Wish> wishes;  // of the last scale_down_after_s, the greatest first
  };

  void add_group(const Autoscaling& settings, int first, int most);
  void follow_schedule(Group& group, std::size_t index, Seconds period_start);
  void follow_signal(Group& group);
  double signal_of(const Group& group) const;
  void resize(Group& group, int replicas);
  void start(int replica, const Autoscaling& settings);
  void drain(int replica);
  void stop(int replica);
  void enter(int replica, State state);
  EventQueue::Action unless_changed(int replica, EventQueue::Action action);

  World* world_;
  RequestRouter* request_router_;
  Fleet* fleet_;
  NodeLedger ledger_;
  std::deque<Group> groups_;
  std::vector<Member> members_;
  std::vector<Duration> node_ready_at_;
  std::vector<Wish> serving_;  // the replicas that take requests, from each time on
  std::int64_t starts_ = 0;
  std::int64_t stops_ = 0;
  Seconds starting_{};  // over all the starts that ended
};

// For a run that holds the load at its peak: each schedule stays at its greatest size.
void hold_schedules_at_peak(Deployment& deployment);

}  // namespace moesim::detail
