#pragma once

#include <optional>

#include "hardware/kernel_times.hpp"
#include "sim/experts/stage_site.hpp"
#include "sim/scheduling/scheduler.hpp"

namespace moesim {

// The attention kernels of one rank in one step, over all layers and without the projections.
class AttentionTimes {
 public:
  AttentionTimes(const StageSite& site, Warnings& warnings);

  Seconds operator()(const RankStep& step) const;
  void check_sizes(int requests, int tokens, Warnings& warnings) const;

 private:
  Seconds of_prompts(const RankStep& step) const;
  double windowed_pairs(const Chunk& chunk) const;

  int full_layers_;
  int windowed_layers_;
  int window_;
  bool sliding_;
  DecodeAttentionTimer decode_;
  PrefillAttentionTimer prefill_;
  std::optional<GemmTimer> expand_;  // latent attention: from cached latents to keys and values
  Seconds linear_state_{};           // for each request, over the linear layers
  Seconds linear_token_{};
};

}  // namespace moesim
