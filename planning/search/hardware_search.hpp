// The search behind `moesim plan`, over all node types on offer and pairs of them.
#pragma once

#include <deque>

#include "planning/search/plan_search.hpp"

namespace moesim::detail {

class HardwareSearch {
 public:
  HardwareSearch(Trials& trials, const Scenario& scenario, const std::vector<Scenario>& offers);

  // An outcome, and the search that it is from.
  struct Found {
    PlanSearch* search = nullptr;
    Outcome* outcome = nullptr;

    explicit operator bool() const { return outcome != nullptr; }
    double usd() const { return outcome != nullptr ? outcome->proposal.usd : INFINITY; }
  };

  // The cheapest, confirmed. The likeliest few node types each get a search of their own, so that
  // there are runners-up.
  Found find_winner(const Goal& goal);
  // With a fraction of the effort, and unconfirmed: for a plan to set beside the winner.
  Found find_alternative(const Goal& goal);
  // Rates every design, and simulates all that could beat the best so far.
  Found exhaust(const Goal& goal);
  Found best_so_far(const Goal& goal);

  std::deque<PlanSearch>& searches() { return searches_; }  // those of one node type come first
  std::size_t node_types() const { return sets_.size(); }
  // Whether it was searched for its own best plan, and not only for one that beats another's.
  bool searched_in_full(const PlanSearch& search) const { return shortlisted_.contains(&search); }

 private:
  // Tries the other seeds until the cheapest stands. `resume` searches on after one has fallen.
  Found confirmed(const Goal& goal, const std::function<void()>& resume);
  std::vector<PlanSearch*> shortlist(const std::vector<double>& likely_usd);
  void pair_up();

  Trials* trials_;
  PlanningSettings planning_;
  std::deque<DesignSet> sets_;
  std::deque<PlanSearch> searches_;
  std::vector<PlanSearch*> contenders_;  // that are worth simulating
  std::set<const PlanSearch*> shortlisted_;
  std::set<std::pair<PlanSearch*, PlanSearch*>> pairs_;
};

}  // namespace moesim::detail
