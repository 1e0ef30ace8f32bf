// Runs a pass through a stack of MoE layers: routing, placement, faults and time.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sim/experts/load_recorder.hpp"
#include "sim/experts/sampler.hpp"

namespace moesim {

// What can be wrong with an expert. Each counts faults, so that several can overlap.
struct ExpertTrouble {
  int unloaded = 0;
  int stopped = 0;  // copies
  int noticed = 0;  // of those
};

// The routed experts of one stack of MoE layers of a replica, in either fidelity. Replicas that are
// alike, and whose experts never change, share one.
class ExpertStage {
 public:
  // `expected` is the load that the workload should give. `experts_per_token`, if any, gets, for
  // each token, the experts that served it over all layers.
  ExpertStage(StageSite site, Router router, const ExpertLoad& expected, Network& network,
              Histogram* experts_per_token, Warnings& warnings);
  ExpertStage(const ExpertStage&) = delete;
  ExpertStage& operator=(const ExpertStage&) = delete;
  ~ExpertStage() = default;

  // Sums over the layers. Asking for `detail` changes no outcome.
  ExpertOutcome run(const Pass& pass, std::vector<LayerDetail>* detail);
  // Counts the load of a sampled pass that many more times.
  void repeated(const Pass& pass, int times) { load_recorder_.add_tokens(pass, keyer_, times); }
  // Call after each step, with the replica's count of them. Returns the pause to move weights.
  Seconds rebalance_if_due(std::int64_t steps);

  // Adds `change` to the expert's trouble.
  void trouble(int layer, int expert, ExpertTrouble change);

  // Brought up to date.
  const detail::ExpertLoadRecorder& load_recorder();
  [[deprecated("use load_recorder()")]] const detail::ExpertLoadRecorder& ledger() {
    return load_recorder();
  }
  const Scenario& scenario() const { return *site_.scenario; }
  const Router& router() const { return router_; }
  const LayerTimer& timer() const { return timer_; }
  std::int64_t weight_loads() const { return resident_ ? resident_->loads() : 0; }
  std::int64_t rebalances() const { return rebalances_; }
  Bytes weights_moved() const { return weights_moved_; }

 private:
  ExpertOutcome run_layer(const Pass& pass, int layer, LayerDetail* detail);
  ExpertOutcome run_exactly(const Pass& pass, std::vector<LayerDetail>* detail);
  ExpertOutcome run_sampled(const Pass& pass, OutcomeSampler& sampler);
  void list_tokens(const Pass& pass, int stride);
  void count_choices(const Pass& pass);
  std::vector<std::pair<double, double>> experts_of_tokens(int layers) const;
  void record_experts(std::span<const std::pair<double, double>> shares, double tokens);
  Seconds move_weights(const std::vector<detail::ExpertLocations>& next);
  void apply_trouble(int layer);

  StageSite site_;
  Network* network_;
  Histogram* experts_per_token_;
  Router router_;
  TokenKeyer keyer_;
  Assigner assigner_;
  LayerTimer timer_;
  std::vector<detail::ExpertLocations> locations_;
  detail::ExpertLoadRecorder load_recorder_;
  std::optional<OutcomeSampler> sampler_;
  std::optional<ResidentExperts> resident_;
  std::vector<std::map<int, ExpertTrouble>> trouble_;  // by layer and expert
  std::vector<std::vector<SilentCopies>> silent_;
  PassTokens tokens_;
  std::vector<int> surplus_;
  bool in_window_ = false;
  ExpertLoad load_before_window_;
  std::int64_t rebalances_ = 0;
  Bytes weights_moved_;
};

}  // namespace moesim
