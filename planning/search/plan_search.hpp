// Finds the cheapest deployment on one node type, or on one pair of them, that reaches a goal. It
// simulates the likeliest one below the best so far, learns from that, and goes on while there is
// hope.
#pragma once

#include <list>

#include "planning/search/sizing.hpp"

namespace moesim::detail {

// A proposal that was simulated.
struct Outcome {
  Proposal proposal;
  Goal goal;
  Scenario scenario;
  bool passed = false;
  double pressure = 0;     // the greatest value / limit
  double tpot_ms = 0;      // mean, without the goal's slowdown
  bool near_miss = false;  // of a rough trial, which is yet to get a second look
  bool confirmed = false;
  bool lengthened = false;  // its workload was too short to judge, and has no length now
};

class PlanSearch {
 public:
  PlanSearch(Trials& trials, DesignSet& main, DesignSet& prefill);

  DesignSet& designs() { return *main_; }
  const Sizing& sizing() const { return sizing_; }
  bool mixed() const { return main_ != prefill_; }

  // Looks for good designs for the goal, without a simulation.
  void explore(const Goal& goal, DesignSet::Breadth breadth);
  // The least that is believed to reach the goal. Infinite if nothing is.
  double likely_usd(const Goal& goal) const;
  std::optional<Proposal> cheapest_likely(const Goal& goal, double below_usd, double margin);

  // For something cheaper than both `usd` and its best, until `attempts` fail in a row.
  void improve(const Goal& goal, double usd, double attempts);
  // The same, until nothing cheaper is left.
  void exhaust(Goal goal, double usd);
  // Gives thorough trials to its best with a node less, and to near misses, while one below `usd`
  // passes.
  void trim(Goal goal, double usd);
  // Looks for a deployment at its best's cost that departs less from the scenario.
  void simplify(Goal goal);
  // Whether it also passes with the other seeds, and as the workload is written.
  bool confirm(Outcome& outcome);
  // Confirms its best, if it has one, and searches on each time that one falls.
  void confirm_best(const Goal& goal, double attempts);

  // Rates the proposal's neighbours, and checks that its pools go together. False if that may have
  // changed what is likeliest.
  bool settle(const Proposal& proposal);
  Outcome& attempt(const Proposal& proposal, const Goal& goal);

  // The cheapest that has reached the goal, or null.
  Outcome* best(const Goal& goal);
  const std::list<Outcome>& outcomes() const { return outcomes_; }
  const std::string& refusal() const {
    return refusal_;
  }                                          // of the first that could not be simulated
  bool gave_up() const { return gave_up_; }  // with likely candidates left

 private:
  std::optional<Proposal> next(const Goal& goal, double usd, double least_margin,
                               double bold_margin);

  Trials* trials_;
  DesignSet* main_;
  DesignSet* prefill_;
  Sizing sizing_;
  std::list<Outcome> outcomes_;
  std::string refusal_;
  double weight_ = 1;  // attempts that the last trial counts for
  bool gave_up_ = false;
};

}  // namespace moesim::detail
