#include "sim/scenario/fault_settings.hpp"

namespace moesim {

void describe(Fields& fields, Fault& fault) {
  constexpr double kLatest = 1e8;
  fields.choice(required("kind", "What goes wrong"), fault.kind, kFaultKinds);
  fields.number({"at_s", "When, from the first arrival"}, fault.at_s, {0, kLatest});
  fields.number({"mean_interval_s", "Strike at random from `at_s` on, this often"},
                fault.mean_interval_s, {0.01, kLatest});
  fields.number(
      {"duration_s", "The time until repair. Default: permanent, except for out_of_memory"},
      fault.duration_s, {0, kLatest});
  fields.number({"slowdown", "Run this many times slower, instead of failing"}, fault.slowdown,
                {1, 1e4});
  fields.integer({"gpu", "Which GPU of the cluster. Default: one in use, at random"}, fault.gpu);
  fields.integer({"node", "Which node. Default: one in use, at random"}, fault.node);
  fields.integer({"expert", "Which expert. Default: one at random"}, fault.expert);
  fields.integer({"layer", "Its MoE layer, from 0. Default: all"}, fault.layer);
  fields.integer({"replica", "Its replica; a prefill pool's come last. Default: all"},
                 fault.replica);

  const bool expert = fault.strikes_expert();
  const bool node = fault.kind == FaultKind::kNode;
  constexpr std::string_view kUnused = "does not apply to this kind of fault; remove it";
  fields.check(!fault.slowdown || (!expert && fault.kind != FaultKind::kOutOfMemory), "slowdown",
               kUnused);
  fields.check(!fault.gpu || (!expert && !node), "gpu", kUnused);
  fields.check(!fault.node || node, "node", kUnused);
  fields.check(!fault.expert || expert, "expert", kUnused);
  fields.check(!fault.layer || expert, "layer", kUnused);
  fields.check(!fault.replica || expert, "replica", kUnused);
}

void describe(Fields& fields, FaultSettings& faults) {
  fields.list({"events", "Scheduled and random faults"}, faults.events);
  fields.number({"heartbeat_timeout_s",
                 "Time to notice a failure. Without it a dead replica is noticed at once, by its "
                 "closed connections, and a dead expert never"},
                faults.heartbeat_timeout_s, {0, 1e8});
  fields.integer({"retries", "Times a request is started again before it is rejected"},
                 faults.retries, {0, 100});
}

}  // namespace moesim
