#include "sim/experts/stack.hpp"

#include <algorithm>
#include <cmath>

#include "sim/experts/routing_controls.hpp"
#include "sim/scenario/modality.hpp"

namespace moesim {

std::deque<ExpertStack> expert_stacks(const Scenario& resolved, Warnings& warnings) {
  std::deque<ExpertStack> stacks;
  for (Scenario& scenario : detail::modality_of(resolved.model).stack_scenarios(resolved)) {
    Model model = served_model(scenario);
    const Seed seed(scenario.seed);
    Router router(
        model.experts,
        load_popularity(scenario.routing, model, scenario.workload.domain_names(), seed, warnings),
        scenario.routing, seed);
    ExpertLoad expected = expected_load(scenario, router);
    stacks.push_back(
        {std::move(scenario), std::move(model), std::move(router), std::move(expected)});
  }
  return stacks;
}

int top_k_at(const Scenario& scenario, std::int64_t step) {
  const Experts& experts = scenario.model.experts;
  const std::optional<int>& steps = scenario.routing.progressive_sparsity_steps;
  if (!steps || step >= *steps) return experts.top_k;
  const int reachable = experts.count / experts.groups * experts.groups_per_token;
  const double along = static_cast<double>(step) / *steps;
  return std::min<int>(reachable, std::lround(std::lerp(experts.count, experts.top_k, along)));
}

}  // namespace moesim
