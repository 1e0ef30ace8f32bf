// Chooses the closed loops that a frontier simulates on one node type: for each speed of a user,
// the deployment that is believed to give most tokens for each GPU.
#pragma once

#include "planning/search/designs.hpp"
#include "sim/steady/timescales.hpp"

namespace moesim::detail {

class Envelope {
 public:
  // The demand is a closed loop, and must outlive it.
  Envelope(const Scenario& scenario, const Demand& demand);

  struct Choice {
    Design* main = nullptr;
    int replicas = 1;
    Design* prefill = nullptr;
    int prefill_replicas = 0;
    int clients = 1;
    double tpot_ms = 0;
    double rate_per_gpu = 0;  // requests a second
  };

  // One user alone, then saturation, then the SLO's speed, and then the middle of the widest gap.
  // Nothing if no design runs.
  std::optional<Choice> next();
  Scenario scenario_of(const Choice& choice);
  void learn_from(const Choice& choice, const Result& result);
  void rule_out(const Choice& choice) { ruled_out_.insert(choice.main); }
  std::string why_nothing_runs() const;

 private:
  std::optional<Choice> fastest();
  std::optional<Choice> best_at(double tpot_ms);
  std::optional<Choice> believed_best_at(double tpot_ms);
  std::optional<Choice> with_prefill_pool(Choice decode);
  double saturation_ms();
  double widest_gap_ms() const;

  Slo slo_;
  SessionShape sessions_;
  int most_gpus_;
  DesignSet designs_;
  std::set<const Design*> ruled_out_;
  std::map<double, double> targets_;  // TPOT in ms, and the rate for each GPU that was hoped for
};

}  // namespace moesim::detail
