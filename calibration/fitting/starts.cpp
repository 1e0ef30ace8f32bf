#include "calibration/fitting/starts.hpp"

#include "core/error.hpp"
#include "hardware/kernel_work.hpp"

namespace moesim::detail {
namespace {

KernelFit with_ramp(KernelFit fit) {
  fit.ramp_us = 5;
  fit.ramp_slope = 0.5;
  return fit;
}

KernelFit expert_start(KernelKey key) {
  KernelFit fit{.key = key, .fixed_us = 15, .serial_ns = 1, .input_passes = 0.5};
  fit.inner_passes = 3;  // the activation reads two values for each that it writes
  fit.task_ns = 1;
  if (key.family == KernelFamily::kExperts) {
    fit.held_ns = 0.005;
    fit.output_passes = 1;
    fit.tile_growth = 0.5;
    fit.growth_tokens = 64;
    fit.wide_tile_cost = 0.3;
    fit.wide_tile_rows = 64;
  }
  return with_ramp(fit);
}

KernelFit attention_start(KernelKey key, bool prompts) {
  KernelFit fit{.key = key,
                .softmax_flops = 100,
                .serial_ns = 10,
                .input_passes = 0.5,
                .inner_passes = 1,
                .task_ns = 10};
  if (prompts) {
    fit.query_ns = 0.1;
    return fit;
  }
  fit.cache_saving = 0.3;
  return with_ramp(fit);
}

// The fixed cost is that of a block's small kernels. DSA's task is those of its indexer.
KernelFit sparse_start(KernelKey key, bool prompts) {
  KernelFit fit{.key = key,
                .fixed_us = 20,
                .peak_share = 0.4,
                .serial_ns = 3,
                .input_passes = 50,
                .inner_passes = 0.1,
                .output_passes = 10,
                .task_ns = 10'000,
                .query_ns = 0.5,
                .head_ns = 50,
                .choice_us = 10,
                .candidate_ns = 0.002,
                .scan_ns = 0.1};
  if (prompts) return fit;
  fit.bandwidth_share = 0.6;
  fit.tile_growth = 1;
  fit.growth_tokens = 16;
  if (key.family == KernelFamily::kMsaDecode) fit.candidate_ns = 0.04;  // it reads the index keys
  return with_ramp(fit);
}

}  // namespace

KernelFit start_for(KernelKey key) {
  switch (work_of(key.family)) {
    case KernelWork::kGemm:
      return with_ramp({.key = key, .serial_ns = 1, .input_passes = 0.5, .output_passes = 0.5});
    case KernelWork::kExperts:
      return expert_start(key);
    case KernelWork::kDecodeAttention:
      return attention_start(key, false);
    case KernelWork::kPrefillAttention:
      return attention_start(key, true);
    case KernelWork::kSparseDecode:
      return sparse_start(key, false);
    case KernelWork::kSparsePrefill:
      return sparse_start(key, true);
    case KernelWork::kIndexer:
      return {.key = key,
              .fixed_us = 3,
              .serial_ns = key.family == KernelFamily::kPagedIndexer ? 2000.0 : 2.0,
              .query_ns = 0.05};
    case KernelWork::kStateDecode:
      return {.key = key, .fixed_us = 3, .serial_ns = 1000, .task_ns = 3000, .cache_saving = 0.3};
    case KernelWork::kStatePrefill:
      return {.key = key, .fixed_us = 25, .peak_share = 0.05, .serial_ns = 40};
    case KernelWork::kConvDecode:
      return {.key = key, .fixed_us = 2, .bandwidth_share = 0.1, .serial_ns = 500};
    case KernelWork::kConvPrefill:
      return {.key = key,
              .fixed_us = 3,
              .bandwidth_share = 0.3,
              .serial_ns = 1000,
              .input_passes = 0.1,
              .task_ns = 0.1,
              .cache_saving = 0.1};
    case KernelWork::kHyperConnection:
      return {.key = key,
              .fixed_us = 3,
              .serial_ns = 0.4,
              .cache_saving = 0.3,
              .tile_growth = 1,
              .growth_tokens = 64};
  }
  invariant_broken("a kernel has no start");
}

CollectiveFit start_for(CollectiveKey key, int most_ranks) {
  constexpr int kBoardGpus = 8;
  CollectiveFit fit{.key = key, .ramp_us = 10};
  if (key.transport == Transport::kInfiniband || key.transport == Transport::kEfa)
    fit.fixed_us = 15;
  if (key.operation <= Collective::kAllToAll) {
    fit.ramp_hop_factor = 1;
    fit.few_ranks_penalty = key.transport == Transport::kNvlink ? 0.3 : 0;
  }
  if (key.transport == Transport::kPcie) {
    fit.crowding = 0.5;
    fit.bridge_penalty = 0.5;
    fit.doubling_us = 2;
  }
  if (key.transport == Transport::kNvlink && most_ranks > kBoardGpus) {
    fit.doubling_us = 2;
    if (key.operation <= Collective::kReduceScatter) fit.hosts_us = 5;
  }
  if (is_exchange(key.operation)) fit.message_bytes = 500;
  if (is_relayed(key.operation)) fit.token_passes = 1;
  return fit;
}

}  // namespace moesim::detail
