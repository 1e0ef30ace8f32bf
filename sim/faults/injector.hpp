// Failures, slowdowns, repairs and cold starts, as events.
#pragma once

#include <vector>

#include "sim/execution/request_router.hpp"

namespace moesim {

// Makes the scenario's faults happen, and ends them. It also holds replicas back at a cold start.
class FaultInjector {
 public:
  FaultInjector(World& world, RequestRouter& request_router);
  FaultInjector(const FaultInjector&) = delete;
  FaultInjector& operator=(const FaultInjector&) = delete;
  ~FaultInjector() = default;

 private:
  struct Health {
    int outages = 0;
    int restarts = 0;  // so that a load that a new outage cut short does not count
    int lives = 0;
    bool abandoned = false;
  };

  void start_cold(const ColdStart& cold);
  void schedule(const Fault& fault, Rng rng, Seconds after);
  void strike(const Fault& fault, const Fault& rule, Rng rng);
  Fault aimed(Fault fault, Rng& rng) const;
  void strike_expert(const Fault& fault);
  Seconds strike_hardware(const Fault& fault);
  std::vector<int> replicas_hit(const Fault& fault) const;
  void slow(const Fault& fault, const std::vector<int>& replicas, double factor);
  void take_down(int replica);
  void repair(int replica);
  void abandon(int replica);

  World* world_;
  RequestRouter* request_router_;
  Fleet* fleet_;
  std::vector<Health> health_;
};

}  // namespace moesim
