// The time of one MoE layer's routed experts, as routed or if routing were even.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "hardware/conv_times.hpp"
#include "hardware/kernel_times.hpp"
#include "sim/experts/assigner.hpp"
#include "sim/experts/exchange.hpp"

namespace moesim {

using ExpertKernels = std::variant<ExpertTimer, ConvTimer>;

// Turns one layer's assignments into work on each rank, and that into time.
class LayerTimer {
 public:
  // `load` says which experts are the hottest.
  LayerTimer(const StageSite& site, const ExpertLoad& load, Warnings& warnings);

  // Fills in all of `outcome` but its assignments and the wait for weights.
  void time(const Pass& pass, const PassTokens& tokens, const Assigner& assigned,
            const LayerState& layer, ExpertOutcome& outcome, LayerDetail* detail);

  // What a pass would take, and touch, if every expert were as likely as any other.
  struct Even {
    Seconds time{};
    double touched = 0;
  };
  Even even(int tokens, int top_k) const;

  // The average outcome of `passes` passes through all the layers if routing is even, with the
  // placement's copies, FP8 experts and stand-ins. `busiest`: the tokens of the fullest rank.
  ExpertOutcome expected(int tokens, int busiest, bool prompts, int passes) const;

  void check_tokens(int tokens, Warnings& warnings) const;

 private:
  void share_rows(const PassTokens& tokens, std::span<const int> rows, const LayerState& layer,
                  LayerDetail* detail);
  Seconds kernels(const ExpertKernels& timer, ExpertWork work) const;
  void gather_weights(Bytes weights, ExpertTime& time) const;

  int experts_;
  int top_k_;
  int layers_;
  int candidates_;  // the experts that can serve a token
  int redundant_;
  double fp8_share_ = 0;  // of the experts
  int ranks_;
  int row_split_;  // GPUs that share a rank's rows, when its weights are gathered
  EngineCosts costs_;
  Bytes whole_expert_;
  ExpertKernels timer_;
  std::optional<ExpertKernels> fp8_timer_;
  std::vector<std::vector<bool>> in_fp8_;  // [layer][expert]
  std::optional<TokenExchange> exchange_;
  std::optional<Collectives> slices_;  // where weights are gathered
  std::vector<ExpertWork> work_;       // by rank, and then again for its FP8 experts
};

}  // namespace moesim
