// The replicas of every pool, and the choice among them.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "sim/execution/replica.hpp"
#include "sim/scenario/layout.hpp"
#include "sim/scheduling/load_balancer.hpp"

namespace moesim {

// All the replicas, and a load balancer for each pool.
class Fleet {
 public:
  Fleet(World& world, const Siting& siting, SchedulerListener& listener);

  std::deque<Replica>& replicas() { return replicas_; }
  const std::deque<Replica>& replicas() const { return replicas_; }
  // Replicas that are alike share one.
  const std::vector<std::shared_ptr<StepModel>>& models() const { return models_; }
  Scheduler& scheduler(RankId seat) { return replicas_[seat.replica].schedulers()[seat.rank]; }

  bool could_ever_run(const Request& request) const;
  // In the pool that takes requests in or, once `prefilled`, in the one that they are handed on to.
  // Nothing if a pool that it still needs has no replica listed.
  std::optional<RankId> choose(const Sequence& sequence, bool prefilled);
  // Whether the load balancer sends requests to the replica.
  void list(int replica, bool listed);

  // The same, for the autoscaler. A replica takes requests only if both allow it.
  void put_in_service(int replica, bool in_service);
  bool takes_requests(int replica) const { return listed_[replica] && in_service_[replica]; }
  // How long these replicas take to read their weights from storage, all at once.
  Seconds load_time(std::span<const int> replicas);
  std::vector<Transfer> weight_loads(std::span<const int> replicas) const;

 private:
  // One pool's replicas, and those of its ranks that are up.
  struct PoolFleet {
    detail::ListedPool<const Pool> listed;
    int first_replica = 0;
    LoadBalancer balancer;
    std::vector<Scheduler*> ranks;
    std::vector<RankId> rank_ids;
  };

  void add_replicas(const Pool& pool, Role role, const std::vector<GpuId>& firsts,
                    SchedulerListener& listener);
  std::shared_ptr<StepModel> make_model(const Pool& pool, const std::vector<GpuId>& firsts,
                                        GpuId first);
  void add_tiers();
  void report_caches(Seconds interval);
  void relist();

  World* world_;
  std::vector<std::shared_ptr<StepModel>> models_;
  std::deque<Replica> replicas_;
  std::vector<bool> listed_;
  std::vector<PoolFleet> pools_;
  std::vector<std::optional<LoadBalancer>> dp_balancers_;  // of each replica that has its own
  std::vector<bool> in_service_;
  bool lists_are_stale_ = true;
};

}  // namespace moesim
