// `moesim plan`: finds the cheapest hardware and layout that meet the SLO at the peak demand.
#pragma once

#include "planning/decision.hpp"
#include "planning/elastic.hpp"
#include "planning/launch.hpp"

namespace moesim {

// A deployment that was simulated at the peak, and met the SLO there.
struct Contender {
  Scenario scenario;
  Cost cost;                         // with every GPU busy
  double tokens_per_s_per_user = 0;  // 1 / mean TPOT
  bool safe = false;                 // it carries the peak even at the slow end of its interval
  double confidence = 0.5;           // with which it meets the SLO, at least
  CashFlow cash_flow = {};           // with every GPU busy, as the demand grows
  std::optional<CashFlow> if_rented = {};
};

// The cheapest deployment with that much host memory for KV on each node, if any meets the SLO.
struct HostMemoryOption {
  double host_gb = 0;
  std::optional<Contender> cheapest;
};

// What became of the replica designs that were looked at. The others add up to `listed`.
struct SearchTally {
  int listed = 0;
  int out_of_memory = 0;
  int ruled_out_by_bounds = 0;
  int dearer = 0;       // would need hardware as dear as the winner's
  int passed_over = 0;  // might do on less, but likelier ones failed
  int simulated = 0;
  int unlaunchable = 0;
};

struct Cheapest {
  Demand demand;
  Slo slo;
  std::optional<Assessment> best;
  std::vector<Launch> launches;
  std::vector<Contender> by_node;  // the cheapest of each node type that has one, the winner first
  std::vector<std::string> nodes_without;
  std::vector<Contender> frontier;  // each dearer and faster than the one before

  // If nothing meets the SLO.
  std::optional<Scenario> nearest;
  std::vector<SloCheck> missed;

  SearchTally tally;
  int clusters_over_limits = 0;  // left out for the budget or the power
  int simulations = 0;
  Warnings warnings;
  bool interrupted = false;  // `best` is then the best so far, and its highest load a lower bound

  double confidence = 0.5;                     // that was asked for
  std::vector<Contender> surer = {};           // each dearer and surer than the one before
  std::optional<double> chance_cheapest = {};  // that real systems rank the winner first of by_node
  // The cheapest without the winner's choices that can change the model's answers.
  std::vector<std::string> roundings = {};
  std::optional<Contender> unrounded = {};
  std::vector<std::string> nodes_passed_over = {};    // as estimated to cost more
  bool unmeasured_layout = false;                     // of the winner, on its GPUs
  CheapestWay way = {};                               // its plan is one of by_node
  std::vector<HostMemoryOption> by_host_memory = {};  // empty unless sizes were searched
  std::optional<ElasticPlan> elastic = {};            // with planning.burst
};

enum class Thoroughness { kPruned, kExhaustive };

// The cheapest whole nodes, and their layout, that meet the SLO at the peak of the demand with
// every seed and with planning.confidence. The scenario's own node count and layout are set aside.
Cheapest find_cheapest(const Scenario& scenario, Thoroughness thoroughness,
                       const Progress& progress = {});
// Once `stopped` says so, it returns with the best so far.
Cheapest find_cheapest(const Scenario& scenario, Thoroughness thoroughness,
                       const Progress& progress, const std::function<bool()>& stopped);

std::string cheapest_json(Cheapest cheapest);

}  // namespace moesim
