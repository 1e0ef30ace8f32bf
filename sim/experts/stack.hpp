// Divides a model's MoE layers into stacks, each with a router of its own.
#pragma once

#include <deque>

#include "models/routing/router.hpp"
#include "sim/scenario/scenario.hpp"

namespace moesim {

// MoE layers that all have the same experts, as if they were a scenario's whole model. A language
// model has one stack, a vision model one for each block, and a dense model none.
struct ExpertStack {
  Scenario scenario;
  Model model;  // as served
  Router router;
  ExpertLoad expected;  // the load that the workload should give
};

std::deque<ExpertStack> expert_stacks(const Scenario& resolved, Warnings& warnings);

// The experts that a token chooses in that step of a replica.
int top_k_at(const Scenario& scenario, std::int64_t step);

}  // namespace moesim
