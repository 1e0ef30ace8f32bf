// The slow processes of a scenario: how long each takes to settle, and how long it remembers.
#pragma once

#include <string_view>
#include <vector>

#include "sim/scenario/scenario.hpp"

namespace moesim::detail {

// What a run has shown of its own pace so far.
struct Pace {
  double reply_s = 0;  // the age-weighted time to serve a request; infinite until one has ended
  double e2e_s = 0;    // the mean, with queueing
  double output_tokens = 0;  // the mean
  double step_s = 0;         // from one step of a replica to its next, idle time included
  double requests_per_s = 0;
  double kv_tokens = 0;  // that one rank holds
  double ranks = 0;
  double trace_s = 0;    // the length of a replayed trace, if it is being repeated
  double horizon_s = 0;  // the run will not get beyond this, so later events are not waited for
};

struct Timescale {
  std::string_view name;
  double warm_up_s = 0;   // the least that must be discarded
  double memory_s = 0;    // observations further apart than this are taken as independent
  bool relieves = false;  // the system may do better after its warm-up than during it
};

// The scenario's sessions, over all classes. A lone request is a session of one turn.
struct SessionShape {
  double turns = 1;             // the mean
  double turns_variation = 0;   // variance / mean squared
  double weighted_turns = 1;    // of the session that the average request belongs to
  double weighted_think_s = 0;  // that session's, in all
  bool forks = false;           // some turns may start sub-agents

  double lifetime_s(double turn_s) const { return weighted_turns * turn_s + weighted_think_s; }
};

SessionShape session_shape(const Workload& workload);

// `filled`: sessions were already under way at time 0.
std::vector<Timescale> timescales(const Scenario& scenario, const SessionShape& sessions,
                                  const Pace& pace, bool filled);

// Whether something happens once, at a set time: a fault, a cold start or a change of mix. A steady
// window leaves it out, so the whole run must be judged too.
bool has_one_off_events(const Scenario& scenario);

}  // namespace moesim::detail
