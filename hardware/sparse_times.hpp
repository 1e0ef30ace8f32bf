// The time of sparse and compressed attention: the indexer's scores, and the rest of the block but
// its GEMMs.
#pragma once

#include <optional>

#include "hardware/kernel_times.hpp"
#include "models/layer_operators.hpp"

namespace moesim::detail {

// The decoding requests of a step, or its prompts. The last three count tokens, before they are
// pooled, summed over the queries; sparse_masks() gives their rules.
struct SparseWork {
  double requests = 0;
  double queries = 0;
  double context = 0;  // all before each query
  double chosen = 0;   // of those, as many as top-k takes
  double recent = 0;   // and those in its window
};

struct SparseMasks {
  AttentionMask chosen;
  AttentionMask recent;
};

SparseMasks sparse_masks(const op::SparseAttention& attention);

KernelKey sparse_key(const op::SparseAttention& attention, bool prompts);
KernelLoad sparse_load(const op::SparseAttention& attention, bool prompts, const SparseWork& work);

// DeepGEMM's kernels. Nothing without an indexer, or for MSA, whose scores are a part of its block.
std::optional<KernelKey> indexer_key(const op::SparseAttention& attention, bool prompts);
KernelLoad indexer_load(const op::SparseAttention& attention, bool prompts, const SparseWork& work);

class SparseAttentionTimer {
 public:
  SparseAttentionTimer(const Gpu& gpu, const Profile& profile, const op::SparseAttention& attention,
                       bool prompts, Warnings& warnings);
  Seconds operator()(const SparseWork& work) const;
  void check_tokens(double tokens, Warnings& warnings) const {
    block_.check_tokens(tokens, warnings);
  }

 private:
  op::SparseAttention attention_;
  bool prompts_;
  LoadTimer block_;
  std::optional<LoadTimer> indexer_;
};

}  // namespace moesim::detail
