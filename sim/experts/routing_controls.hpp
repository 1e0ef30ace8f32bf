// Pinning, dynamic temperature and the route cache, as they apply to each request.
#pragma once

#include <optional>
#include <vector>

#include "sim/experts/pass.hpp"
#include "sim/experts/route_cache.hpp"

namespace moesim {

// The controls that act on a request's routing. They decide on arrival, so both fidelities see the
// same decisions.
class RoutingControls {
 public:
  RoutingControls(const Scenario& scenario, Router& router);

  void decide(Sequence& sequence);
  // How much each domain's tokens ask for the experts that this step's tokens will load.
  const std::vector<double>& domain_costs(std::span<const RankStep* const> ranks);

  std::int64_t pinned() const { return pinned_; }
  std::int64_t heated() const { return heated_; }
  const std::optional<RouteCache>& cache() const { return cache_; }
  double cache_hit_rate() const { return cache_ ? cache_->hit_rate() : 0; }

 private:
  int first_repeat(const Sequence& sequence, int repeats) const;

  const Scenario* scenario_;
  Router* router_;
  TokenKeyer keyer_;
  std::optional<RouteCache> cache_;
  std::vector<std::vector<double>> overlap_;  // between each two domains
  std::vector<double> costs_;
  std::int64_t pinned_ = 0;
  std::int64_t heated_ = 0;
};

// The load of the workload's starting mix of domains; of a trace's, in equal parts.
ExpertLoad expected_load(const Scenario& scenario, Router& router);

}  // namespace moesim
