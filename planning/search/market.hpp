#pragma once

#include <list>

#include "planning/search/shortlist.hpp"

namespace moesim {

// The scenario on each node type that `plan` may buy, without a layout.
std::vector<Scenario> scenarios_on_offer(const Scenario& scenario);

// Every cluster of one node type within the limits, from the cheapest up. A cluster's candidates
// are listed when it is first opened.
class Market {
 public:
  Market(const Scenario& scenario, const Demand& demand);

  struct Lot {
    LayoutSpace* space = nullptr;
    int nodes = 0;
    double tco_usd = 0;
    bool opened = false;
  };

  std::vector<Lot>& lots() { return lots_; }
  void open(Lot& lot, Shortlist& shortlist);

  int misfits() const { return misfits_; }
  int lots_over_limits() const { return lots_over_limits_; }

 private:
  std::list<LayoutSpace> spaces_;  // one for each fabric
  std::vector<Lot> lots_;
  int misfits_ = 0;
  int lots_over_limits_ = 0;
};

}  // namespace moesim
