// Stands behind the deprecated Hunt: which cluster size and layout of one node type is the cheapest
// that meets the SLO at the peak of the demand.
#pragma once

#include <utility>
#include <vector>

#include "planning/search/cluster_options.hpp"

namespace moesim::detail {

class LayoutSearch {
 public:
  LayoutSearch(Trials& trials, const Scenario& scenario);

  // Tries the likeliest few layouts of ever dearer clusters, until one meets the SLO.
  void scale_up();
  // Tries what is cheaper than both the best so far and `tco_usd`, until `attempts` fail in a row.
  // One that misses by far counts twice.
  void try_cheaper(double tco_usd, int attempts);
  // On hardware of the best's cost, looks for less quantisation, and then for more headroom.
  void refine(int attempts);
  // In place of those three: simulates everything that fits in memory.
  void try_everything();
  // For when nothing meets the SLO: tries the candidates of most load and of least latency, even if
  // their upper bounds rule them out.
  void try_nearest();
  // For each cluster up to that cost, the untried candidate that is estimated to carry the load
  // with the lowest TPOT, and that TPOT in ms.
  std::vector<std::pair<CandidateRecord*, double>> fastest_up_to(double tco_usd,
                                                                 double requests_per_s);

  // The cheapest that meets the SLO with every seed, or null. Ties go to the least quantised, and
  // then to the one furthest within its limits.
  const CandidateRecord* best() const { return best_; }
  CandidateQueue& queue() { return queue_; }
  const ClusterOptions& clusters() const { return clusters_; }
  // False if even the upper bound on its load is below the peak.
  bool within_bounds(const CandidateRecord& record) const {
    return record.candidate.greatest_load >= peak_;
  }

 private:
  bool confirm(CandidateRecord& record);
  bool choose_best();

  Trials* trials_;
  double peak_;
  int seeds_;
  ClusterOptions clusters_;
  CandidateQueue queue_;
  const CandidateRecord* best_ = nullptr;
};

}  // namespace moesim::detail
