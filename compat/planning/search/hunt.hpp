// Deprecated: Hunt is now LayoutSearch.
#pragma once

#include "planning/search/layout_search.hpp"
#include "planning/search/market.hpp"

namespace moesim {

class [[deprecated("use find_cheapest()")]] Hunt;

class Hunt : public detail::LayoutSearch {
 public:
  using LayoutSearch::LayoutSearch;

  void climb() { scale_up(); }
  void undercut(double tco_usd, int attempts) { try_cheaper(tco_usd, attempts); }
  void polish(int attempts) { refine(attempts); }
  void exhaust() { try_everything(); }
  void approach() { try_nearest(); }

  detail::CandidateQueue& shortlist() { return queue(); }
  const detail::ClusterOptions& market() const { return clusters(); }
};

}  // namespace moesim
