// The fast fidelity: routes a sample of the passes, and draws the others' outcomes from it.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

#include "sim/experts/layer_timer.hpp"

namespace moesim {

// Similar passes form a class. Now and then some layers of a real pass are routed
// exactly and added to its class; every pass then draws its outcome from the class's mean and
// variance. Samples are held relative to even routing, so that a class can span several sizes.
class OutcomeSampler {
 public:
  // How a figure varies from one pass to the next.
  struct Spread {
    std::vector<double> layer_sums;
    double squares = 0;
    double deviation = 0;  // of its sum over the layers, as a share of that
  };

  struct Class {
    std::int64_t visits = 0;
    std::int64_t next_sample = 1;  // a visit
    double tokens_unsampled = 0;   // and not yet in `tokens_recorded`
    int next_layer = 0;
    std::int64_t samples = 0;  // of one layer each
    ExpertOutcome sum;
    std::vector<double> layer_sums;  // of the time
    double squares = 0;
    ExpertOutcome mean;    // over all layers
    double deviation = 0;  // of the time, as a share of it
    Spread touched;
    Spread dropped;
    // In the last sample: how many experts served a token over all layers, and what share had that.
    std::vector<std::pair<double, double>> experts_per_token;
    double tokens_recorded = 0;
  };

  OutcomeSampler(const StageSite& site, const LayerTimer& timer, Rng rng);

  Class& visit(const Pass& pass);
  // How many layers of this pass to route, usually none; and one token in how many.
  int layers_due(Class& group, const Pass& pass) const;
  int stride(const Pass& pass) const;
  // Which layer to route next, and its outcome.
  int next_layer(const Class& group) const { return order_[group.next_layer]; }
  void add(Class& group, const Pass& pass, const ExpertOutcome& layer);

  ExpertOutcome draw(Class& group, const Pass& pass);
  // For when placement or candidates change.
  void forget() {
    classes_.clear();
    last_ = nullptr;
  }

 private:
  std::uint64_t key(const Pass& pass);
  const LayerTimer::Even& even(const Pass& pass);
  double exchange_size(const Pass& pass, const LayerTimer::Even& reference) const;
  void summarise(Class& group) const;
  void vary_drops(double deviation, const Pass& pass, AssignmentCounts& counts);

  const Scenario* scenario_;
  const LayerTimer* timer_;
  int layers_;
  double all_experts_;  // of all the layers
  double fixed_cost_;   // of routing a layer, in assignments
  int thinned_rows_;
  bool exchanges_;
  bool drops_;
  double routed_ = 0;  // assignments, in all samples
  Rng rng_;
  Rng drops_rng_;
  std::vector<int> order_;  // shuffled, so that a few layers in a row stand for all
  std::vector<double> by_domain_;
  std::unordered_map<std::uint64_t, Class> classes_;
  std::uint64_t last_key_ = 0;
  Class* last_ = nullptr;
  std::vector<LayerTimer::Even> even_;  // by tokens
  LayerTimer::Even rare_even_;
};

}  // namespace moesim
