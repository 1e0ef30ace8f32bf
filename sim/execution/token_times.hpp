#pragma once

#include <optional>
#include <vector>

#include "hardware/kernel_times.hpp"
#include "sim/experts/stage_site.hpp"

namespace moesim {

// The operators whose time depends only on how many tokens a rank has, over all layers.
class TokenTimes {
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

  TokenTimes(const StageSite& site, Warnings& warnings);

  Row operator()(int tokens) {
    const bool known = tokens < std::ssize(table_) && table_[tokens].head > Seconds{};
    return known ? table_[tokens] : work_out(tokens);
  }

  // Data-parallel ranks gather each other's tokens for each MoE layer, and scatter the sums.
  struct Gathering {
    Seconds time{};
    LinkBytes sent;
  };
  Gathering gathering(int tokens);  // of all the ranks

  // Kernels that a step launches.
  int kernels() const { return kernels_; }
  void check_tokens(int tokens, Warnings& warnings) const;

 private:
  struct Gemm {
    GemmTimer timer;
    int layers;
    Seconds Row::*part;
  };

  void add_gemms(const std::vector<Matrix>& matrices, int layers, Seconds Row::*part,
                 Warnings& warnings);
  Row work_out(int tokens);
  void add_collectives(int tokens, Row& row) const;
  Seconds remote_router(int tokens) const;

  StageSite site_;
  std::vector<Gemm> gemms_;
  Collectives tensor_group_;
  Collectives stage_;
  int small_kernels_ = 0;
  int kernels_ = 0;
  std::vector<Row> table_;
  std::vector<Gathering> gatherings_;
};

}  // namespace moesim
