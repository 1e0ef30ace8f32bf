// Measures one deployment: its highest load within the SLO, what limits it, and what it costs.
#pragma once

#include "planning/bottleneck.hpp"
#include "planning/cash_flow.hpp"
#include "planning/token_costs.hpp"

namespace moesim {

// A plan that meets its SLO with this chance is called safe: the end of an 80% interval.
constexpr double kSafeChance = 0.9;

// A figure and its interval.
struct Bracket {
  double value = 0;
  double low = 0;
  double high = 0;

  bool operator==(const Bracket&) const = default;
};

// How a deployment does at one load.
struct Service {
  double load = 0;
  TokenRates tokens;
  Latencies latency_ms;
  double drop_rate = 0;
  StepTime request_time;
  std::vector<SloCheck> missed;
};

// A plan with more replicas and nodes, so that it carries the peak.
struct Grown {
  Scenario scenario;
  double load = 0;        // about its highest
  bool simulated = true;  // false if it is too large, and was scaled in proportion
};

// What it costs to serve the workload's own demand, as opposed to the plan's highest load.
struct DemandCost {
  int copies = 1;          // whole ones, that would carry the peak
  double utilisation = 0;  // mean load / highest load, once grown
  Service peak;            // of one copy that takes it all
  // Limits that more load would ease, so that the highest load hides them.
  std::vector<SloCheck> shortfalls;
  bool near_floor = false;  // the profile's error would take the throughput below its floor
  Cost cost;                // once grown, over the daily cycle
  std::optional<double> api_usd_per_hour;

  std::optional<Grown> grown = {};    // absent if it carries the peak as it stands
  std::optional<double> chance = {};  // of meeting the SLO at the peak, at least; 0 if under a half
  double dependable_load =
      0;  // that later years are sized by: with the margin that a search asked for
  TokenCosts token_costs = {};
  CashFlow cash_flow = {};
  // The other ways to serve the demand, where their prices are given.
  std::optional<CashFlow> if_rented = {};
  std::optional<CashFlow> from_api = {};
};

// What one deployment can do, and what it costs: a row of a comparison.
struct Assessment {
  std::string name;
  Scenario scenario;  // with the layout that was assessed
  bool layout_searched = false;
  std::string problem;  // why it cannot run; the rest is then empty
  Purchase purchase;    // as busy as at the demand

  bool meets_slo = false;  // at some load
  Bracket max_load;        // over seeds and the profile's error
  Bracket seed_loads;      // over seeds alone
  double profile_error = 0;
  Service service;  // at the highest load, or at the lightest if none meets the SLO
  Bottleneck bottleneck;
  Cost cost;  // at that load
  Bracket usd_per_million_output_tokens;
  double fabric_gb_per_s_per_million_usd = 0;

  std::optional<DemandCost> at_demand;
  std::optional<BreakEven> break_even;
  std::vector<SloCheck> broken_limits;
  Warnings warnings;
  LaunchCheck launch;

  const Cost& deciding_cost() const { return at_demand ? at_demand->cost : cost; }
  bool runs() const { return problem.empty(); }
  // Whether it may fall short of the demand, given its interval.
  bool thin_margin(const Demand& demand) const {
    if (!at_demand) return false;
    if (const std::optional<double>& chance = at_demand->chance) return *chance < kSafeChance;
    return at_demand->near_floor || max_load.low * at_demand->copies < demand.peak;
  }
};

// `scenario` has its layout, and `guess` is near its highest load. Throws InputError if it cannot
// run.
Assessment assess(Trials& trials, const Scenario& scenario, double guess, bool layout_searched);
// Of a plan that is known to carry the peak, which then stands for its highest load.
Assessment assess_at_peak(Trials& trials, const Scenario& scenario);

namespace detail {

// What a search has found out about a plan.
struct Known {
  double near_load = 0;                     // its highest
  const Scenario* searched_from = nullptr;  // with its layout still open
  // If it is known to meet the SLO at the peak: the chance that was asked for, which later years
  // keep, and the greatest that it was shown to have.
  double confidence = 0;
  std::optional<double> chance = {};
};
Assessment assess_plan(Trials& trials, const Scenario& scenario, const Known& known);

}  // namespace detail

// How many of the plan are paid for, on average over the day, if one carries `max_load`.
double copies_paid_for(const Scenario& scenario, const Demand& demand, double max_load);
int copies_needed(const Demand& demand, double max_load);

void describe(Fields& fields, Demand& demand);
void describe(Fields& fields, Assessment& assessment);

}  // namespace moesim
