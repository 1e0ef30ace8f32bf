// Deprecated: a view of the step's evaluator (sim/execution/step_evaluator.hpp).
#pragma once

#include "sim/execution/step_evaluator.hpp"

namespace moesim {

// The operators whose time depends only on how many tokens a rank has, over all layers.
class [[deprecated("StepCurve::parts() gives a step's times")]] TokenTimes {
 public:
  struct Row {
    Seconds projections{};
    Seconds dense{};  // dense FFNs and the small kernels
    Seconds shared{};
    Seconds router{};
    Seconds head{};
    Seconds collectives{};     // among the rank's own GPUs
    Seconds moe_reductions{};  // of those, the MoE layers'
    LinkBytes sent;
  };

  TokenTimes(const StageSite& site, Warnings& warnings)
      : evaluator_(site, graph_of(site), {}, kMemoSlots, warnings) {}

  Row operator()(int tokens) {
    const detail::TokenCosts costs = evaluator_.token_operators().of_rank(tokens);
    return {costs.attention,
            costs.dense,
            costs.shared_expert,
            costs.router,
            costs.head,
            costs.traffic.time.total(),
            costs.traffic.of_experts,
            costs.traffic.sent};
  }

  // Data-parallel ranks gather each other's tokens for each MoE layer, and scatter the sums.
  struct Gathering {
    Seconds time{};
    LinkBytes sent;
  };
  Gathering gathering(int tokens) {  // of all the ranks
    const detail::Traffic traffic = evaluator_.token_operators().of_stage(tokens);
    return {traffic.time.total(), traffic.sent};
  }

  // Kernels that a step launches.
  int kernels() const { return static_cast<int>(evaluator_.launches()); }
  void check_tokens(int tokens, Warnings& warnings) const {
    evaluator_.token_operators().check_tokens(tokens, warnings);
  }

 private:
  static constexpr int kMemoSlots = 1 << 14;

  // A stream of its own keeps the shared expert's time apart.
  static detail::StepGraph graph_of(const StageSite& site) {
    Pool pool = *site.pool;
    pool.shared_expert_overlap = true;
    return detail::language_graph(*site.scenario, *site.model, pool);
  }

  detail::StepEvaluator evaluator_;
};

}  // namespace moesim
