// `moesim frontier`: for each node type, throughput for each GPU against speed for one user, with
// the best layout at each point.
#pragma once

#include "planning/assessment.hpp"
#include "planning/launch.hpp"

namespace moesim {

// The steady state of one closed loop. Its brackets are 80% intervals.
struct FrontierPoint {
  Scenario scenario;
  int gpus = 0;               // of every pool
  Bracket user_tokens_per_s;  // 1 / mean TPOT
  Bracket output_tokens_per_s_per_gpu;
  Bracket usd_per_million_output_tokens;
  Latencies latency_ms;
  bool meets_slo = true;
  std::vector<std::string> roundings = {};
  std::vector<Launch> launches = {};
  bool unmeasured_layout = false;
};

struct FrontierCurve {
  Node node;
  std::vector<FrontierPoint> points = {};  // from one user alone to saturation
  std::string problem = {};                // why there are none
};

struct Frontier {
  std::string model;
  Demand demand;  // for its lengths
  Slo slo;
  std::vector<FrontierCurve> curves = {};
  int simulations = 0;
  Warnings warnings = {};
};

// For each of planning.nodes, or else for the cluster's node. The workload gives the requests, and
// its load is set aside.
Frontier find_frontier(const Scenario& scenario, const Progress& progress = {});

std::string frontier_json(Frontier frontier);

}  // namespace moesim
