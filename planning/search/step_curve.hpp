#pragma once

#include <array>

#include "hardware/kernel_times.hpp"
#include "sim/scenario/scenario.hpp"

namespace moesim {

// A replica's step time in closed form, from the simulator's own kernels and collectives. It
// routes nothing: experts are evenly loaded, so no rank waits for another's.
class StepCurve {
 public:
  // `pool` has its defaults and its profile, and `model` is as served.
  StepCurve(const Scenario& scenario, const Model& model, const Pool& pool);

  struct Work {
    double decoders = 0;       // of each rank
    double context = 0;        // tokens of each of those
    double prompt_tokens = 0;  // of the busiest rank
    double all_prompt_tokens = 0;
    double prompt_length = 0;
  };
  Seconds operator()(const Work& work) const;

 private:
  // Times at 1, 2, 4... tokens, joined by straight lines.
  struct Doublings {
    std::array<Seconds, 20> times{};
    Seconds operator()(double tokens) const;
  };

  Seconds attention(const Work& work) const;

  Warnings doubts_;  // the simulation repeats them
  EngineCosts costs_;
  DecodeAttentionTimer decode_;
  PrefillAttentionTimer prefill_;
  int full_layers_;
  int dp_;
  int decode_graph_tokens_;
  int prompt_graph_tokens_;
  Seconds launches_{};
  Doublings rank_, head_, decode_exchange_, prompt_exchange_;  // by the tokens of one rank
  Doublings experts_;                                          // by those of all ranks
};

}  // namespace moesim
