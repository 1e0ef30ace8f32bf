// The terms whose sum is a request's time. Serving evidence has a factor on each, and a simulation
// records each one's total, so that a fit needs no further run for each of its numbers.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace moesim::detail {

namespace term {

// Those of a step come first.
enum Index : std::size_t {
  kSmallKernels,
  kGemmFloors,
  kAttentionFloor,
  kExpertFloor,
  kSharedExpert,
  kWeights,
  kExpertWeights,
  kCacheReads,
  kDecodeAttention,
  kActivations,
  kDenseCompute,
  kExpertCompute,
  kPromptAttention,
  kImbalance,
  kLinkLatency,
  kLinkTransfer,
  kSampling,
  kDrafting,
  kLaunches,
  kHost,
  kFrontend,
  kIntake,
  kTokenising,
  kHandOff,
  kWarmUp,
  kCount,
  kOfStep = kFrontend
};

}  // namespace term

struct TermLabel {
  std::string_view name;
  std::string_view help;
};

inline constexpr std::array<TermLabel, term::kCount> kTermLabels{{
    {"small_kernels", "Norms, rotary embeddings and the like, whatever the tokens"},
    {"gemm_floors", "What dense products take however little they do"},
    {"attention_floor", "The same for decode attention"},
    {"expert_floor", "The same for the routed experts, with top-k"},
    {"shared_expert",
     "All that it takes for one token; engines fuse it, or run it beside the others"},
    {"weights", "Reading the weights that every token uses"},
    {"expert_weights", "Reading the experts that have work"},
    {"cache_reads", "Reading the KV of decoding requests"},
    {"decode_attention", "The rest of their attention"},
    {"activations", "What the small kernels take for each further token"},
    {"dense_compute", "What dense products do"},
    {"expert_compute", "What the experts do beyond reading their weights"},
    {"prompt_attention", "Attention of prompts"},
    {"imbalance", "Waiting for the rank whose experts have most to do"},
    {"link_latency", "What collectives take however little they carry"},
    {"link_transfer", "The rest of their time"},
    {"sampling", "A step's inputs, sampling and copies"},
    {"drafting", "The same for each draft token"},
    {"launches", "Launching kernels outside CUDA graphs"},
    {"host", "Scheduling a step"},
    {"frontend", "From the client to the scheduler and back"},
    {"intake", "The frontend's own work on a request"},
    {"tokenising", "And on its prompt's tokens"},
    {"hand_off", "Passing a request from a prefill pool to a decode pool"},
    {"warm_up", "Compiling kernels on a server's first requests, unless workload.warmed_up"},
}};

// Seconds, shares or factors, by term::Index.
using TermValues = std::array<double, term::kCount>;
using StepTerms = std::array<double, term::kOfStep>;

constexpr TermValues same_for_all(double value) {
  TermValues values{};
  values.fill(value);
  return values;
}

inline void add_terms(StepTerms& sums, const StepTerms& terms, double times) {
  for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += terms[i] * times;
}

// Seconds in a pool's steps.
struct TermTotals {
  StepTerms steps{};
  StepTerms decoding{};  // times the requests that were decoding
  StepTerms mixed{};     // the part of that in steps with prompts
  StepTerms waiting{};   // times those that had no first token yet
};

}  // namespace moesim::detail
