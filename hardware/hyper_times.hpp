// The time of hyper-connections: the mixing of residual streams round a block.
#pragma once

#include "hardware/kernel_times.hpp"
#include "models/layer_operators.hpp"

namespace moesim::detail {

// Of one of a site's two kernels: KernelFamily::kHyperPre or kHyperPost.
KernelLoad hyper_load(const op::HyperConnection& site, double tokens);

class HyperConnectionTimer {
 public:
  HyperConnectionTimer(const Gpu& gpu, const Profile& profile, const op::HyperConnection& site,
                       Warnings& warnings);
  Seconds operator()(double tokens) const;

 private:
  op::HyperConnection site_;
  LoadTimer pre_;
  LoadTimer post_;
};

}  // namespace moesim::detail
