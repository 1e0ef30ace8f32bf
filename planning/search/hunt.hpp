#pragma once

#include "planning/search/market.hpp"

namespace moesim {

// The search for the cheapest deployment on one node type, at the peak of the demand.
class Hunt {
 public:
  Hunt(Trials& trials, const Scenario& scenario);

  // Up through the clusters, trying the likeliest few of each, until one meets the SLO.
  void climb();
  // Tries what is cheaper than both its best and `tco_usd`, until `attempts` fail in a row. One
  // that misses by far counts twice.
  void undercut(double tco_usd, int attempts);
  // Looks for more headroom, and for the checkpoint's own precision, on the best's hardware.
  void polish(int attempts);
  // In place of those three: simulates everything that fits in memory.
  void exhaust();
  // For when nothing meets the SLO: tries those of most load and of least latency, even if the
  // bounds rule them out.
  void approach();
  // Untried candidates up to that cost that are estimated to carry the load, each the fastest of
  // its cluster.
  std::vector<std::pair<Entrant*, double>> fastest_up_to(double tco_usd, double requests_per_s);

  // The cheapest that meets the SLO with every seed; then the least rounded, then the roomiest.
  const Entrant* best() const { return best_; }
  Shortlist& shortlist() { return shortlist_; }
  const Market& market() const { return market_; }
  bool within_bounds(const Entrant& entrant) const {
    return entrant.candidate.greatest_load >= peak_;
  }

 private:
  bool confirm(Entrant& entrant);
  bool choose_best();

  Trials* trials_;
  double peak_;
  int seeds_;
  Market market_;
  Shortlist shortlist_;
  const Entrant* best_ = nullptr;
};

}  // namespace moesim
