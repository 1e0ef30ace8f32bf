// Summarises a workload as a load and its request lengths, and rescales it to another load.
#pragma once

#include <string_view>
#include <vector>

#include "core/statistics.hpp"
#include "sim/scenario/scenario.hpp"

namespace moesim {

// What a scenario's workload asks for, and how to ask for more or less of the same. A "load" is
// arrivals a second or, in a closed loop, clients.
struct Demand {
  enum class Kind { kRate, kClients, kTrace };

  Kind kind = Kind::kRate;
  double mean = 0;  // 0 if every request comes at once, which names no load
  double peak = 0;  // the top of the daily cycle

  // From a sample of the requests.
  std::int64_t requests = 0;  // in the workload as it is written, or the least if it has no length
  double turns = 1;           // for each arrival
  Summary input_tokens;
  Summary uncached_tokens;  // of those, with a prefix cache that forgets nothing
  Summary output_tokens;
  double repeated_share = 0;     // of the input, which such a cache would hold
  bool traced_sessions = false;  // more load is then more sessions, and not shorter pauses
  double history_tokens = 0;  // of a mean request, those that only its own session has sent before
  double pause_s = 0;         // after a mean request, until its session's next

  bool stated() const { return mean > 0; }
  std::string_view unit() const {
    if (kind == Kind::kClients) return "clients";
    return turns > 1 ? "sessions/s" : "requests/s";
  }
  // The loads of `count` equally long parts of the day.
  std::vector<double> day(int count) const;
};

Demand survey_demand(const Scenario& scenario);

// The workload held steady at `load`, with at least `requests`. A replayed trace keeps its length.
Workload at_load(Workload workload, const Demand& demand, double load, std::int64_t requests);

}  // namespace moesim
