// The state that a run's parts have in common.
#pragma once

#include "sim/experts/routing_controls.hpp"
#include "sim/experts/stack.hpp"
#include "sim/metrics/recorder.hpp"
#include "sim/observer.hpp"
#include "sim/policies.hpp"

namespace moesim {

// What all the parts of a run share.
struct World {
  const Scenario& scenario;
  const Model& model;  // as served
  const std::deque<ExpertStack>& stacks;
  EventQueue& events;
  Network& network;
  Recorder& recorder;
  Observer& observer;
  Warnings& warnings;
  RoutingControls* routing_controls;  // null for a dense model
  Policies policies;                  // the caller's own
};

}  // namespace moesim
